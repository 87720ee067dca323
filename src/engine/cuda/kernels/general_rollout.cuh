// Sample paths over the whole horizon, in one launch. A block carries PATHS paths of one series,
// and multiplies only their own draws: what the past and the covariates add comes ready.
#pragma once
#include "likelihood.cuh"

constexpr int PATHS = 8;
using Paths = Pack<PATHS>;

struct Rollout {
    const unsigned *batch, *lags;
    const float *weights;
    // [layers, 2, B, H]: the states and cells after the warm-up.
    const float *last;
    // What is known of the first layer's gates, [horizon, B, 4H], and of the mean, [horizon, B, outputs].
    const float *gates, *means;
    // [B, paths, horizon].
    float *out;
};

DEVICE Paths splat(float value) {
    Paths all;
#pragma unroll
    for (int n = 0; n < PATHS; n++) all.at[n] = value;
    return all;
}

// Takes all layers one step on, and gives the head's weights, which follow theirs.
DEVICE const float *step_layers(const Sizes &sizes, const float *matrix, const float *known, const Paths *lagged,
                                int own_lags, Paths *states, Paths *activated) {
    const int hidden = sizes.hidden, width = GATES * hidden;
    for (int layer = 0; layer < sizes.layers; layer++) {
        Paths *state = states + 2 * layer * hidden, *cell = state + hidden;
        const float *bias = matrix + size_t(hidden) * width;
        for (int column = threadIdx.x; column < width; column += blockDim.x) {
            Paths sums = splat(layer == 0 ? known[column] : bias[column]);
            multiply_add(state, hidden, matrix + column, width, sums);
            multiply_add(layer == 0 ? lagged : state - 2 * hidden, layer == 0 ? own_lags : hidden, bias + width + column, width, sums);
#pragma unroll
            for (int n = 0; n < PATHS; n++) sums.at[n] = activate(sums.at[n], column, hidden);
            activated[column] = sums;
        }
        __syncthreads();
        for (int index = threadIdx.x; index < hidden * PATHS; index += blockDim.x) {
            const int unit = index / PATHS, n = index % PATHS;
            state[unit].at[n] = advance(activated, hidden, unit, n, cell[unit].at[n]);
        }
        __syncthreads();
        matrix += size_t(layer == 0 ? sizes.first_depth() : 2 * hidden + 1) * width;
    }
    return matrix;
}

DEVICE void roll_out_in(const Sizes &sizes, int paths, const Rollout &job, Paths *states) {
    const int hidden = sizes.hidden, tiles = (paths + PATHS - 1) / PATHS;
    const int row = blockIdx.x / tiles, first_path = blockIdx.x % tiles * PATHS, own_paths = min(PATHS, paths - first_path);
    Paths *activated = states + 2 * sizes.layers * hidden, *outputs = activated + GATES * hidden, *lagged = outputs + MAX_OUTPUTS;
    const Window window(sizes, job.batch, row);
    const bool is_linear = sizes.likelihood != NEGATIVE_BINOMIAL;
    float *out = job.out + (size_t(row) * paths + first_path) * sizes.horizon;
    for (int index = threadIdx.x; index < 2 * sizes.layers * hidden; index += blockDim.x) {
        states[index] = splat(job.last[(size_t(index / hidden) * sizes.rows + row) * hidden + index % hidden]);
    }

    for (int ahead = 0, own_lags = 0; ahead < sizes.horizon; ahead++) {
        while (own_lags < sizes.lags && int(job.lags[own_lags]) <= ahead) own_lags++;
        for (int index = threadIdx.x; index < own_lags * PATHS; index += blockDim.x) {
            const int lag = index % own_lags, n = index / own_lags;
            const float drawn = n < own_paths ? out[size_t(n) * sizes.horizon + ahead - job.lags[lag]] : 0.0f;
            lagged[lag].at[n] = fminf(fmaxf(fmaxf(drawn, *window.floor), -INPUT_LIMIT), INPUT_LIMIT);
        }
        __syncthreads();
        const size_t point = size_t(ahead) * sizes.rows + row;
        const float *head = step_layers(sizes, job.weights, job.gates + point * GATES * hidden, lagged, own_lags, states, activated);

        if (const int output = threadIdx.x / PATHS, n = threadIdx.x % PATHS; output < sizes.outputs) {
            const Paths *top = states + 2 * (sizes.layers - 1) * hidden;
            float sum = head[hidden * sizes.outputs + output];
            for (int unit = 0; unit < hidden; unit++) sum += head[unit * sizes.outputs + output] * top[unit].at[n];
            if (output == 0 && is_linear) {
                sum += job.means[point * sizes.outputs];
                for (int lag = 0; lag < own_lags; lag++) sum += head[(hidden + 1) * sizes.outputs + lag] * lagged[lag].at[n];
            }
            outputs[output].at[n] = sum;
        }
        __syncthreads();
        if (const int n = threadIdx.x; n < own_paths) {
            const Outputs own = {outputs[0].at[n], outputs[1].at[n], sizes.outputs > 2 ? outputs[2].at[n] : 0.0f};
            const Noise noise = {window.key, unsigned(first_path + n), unsigned(ahead)};
            out[size_t(n) * sizes.horizon + ahead] = draw(sizes.likelihood, own, *window.scale, noise);
        }
        __syncthreads();
    }
}

// A block works in shared memory or, where its `packs` don't fit there, in its share of scratch.
KERNEL roll_out(Sizes sizes, int paths, int packs, const unsigned *batch, const unsigned *lags, const float *weights,
                const float *last, const float *gates, const float *means, float *out, float *scratch) {
    DYNAMIC_SHARED(tile);
    const Rollout job = {batch, lags, weights, last, gates, means, out};
    if (scratch) {
        roll_out_in(sizes, paths, job, reinterpret_cast<Paths *>(scratch) + size_t(blockIdx.x) * packs);
    } else {
        roll_out_in(sizes, paths, job, reinterpret_cast<Paths *>(tile));
    }
}
