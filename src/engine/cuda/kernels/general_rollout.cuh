// The roll-out for any number of units. A block carries PATHS paths of one series, and has a thread
// for each gate column.
#pragma once
#include "general_cell.cuh"
#include "rollout.cuh"

// Takes all layers one step on, and gives the head's weights, which follow theirs.
DEVICE const float *step_layers(const Sizes &sizes, const float *matrix, const float *known, const Paths *lagged,
                                int own_lags, Paths *states, Paths *activated) {
    const int hidden = sizes.hidden, width = GATES * hidden;
    for (int layer = 0; layer < sizes.layers; layer++) {
        Paths *state = states + 2 * layer * hidden, *cell = state + hidden;
        const float *bias = matrix + size_t(hidden) * width;
        for (int column = threadIdx.x; column < width; column += blockDim.x) {
            Paths sums = splat<PATHS>(layer == 0 ? known[column] : bias[column]);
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

DEVICE void roll_out_in(const Sizes &sizes, const Rollout &job, Paths *states) {
    const Tile tile(sizes, job, PATHS);
    if (tile.paths <= 0) return;
    const int hidden = sizes.hidden, own_paths = tile.paths;
    Paths *activated = states + 2 * sizes.layers * hidden, *outputs = activated + GATES * hidden, *lagged = outputs + MAX_OUTPUTS;
    const float *out = tile.out;
    for (int index = threadIdx.x; index < 2 * sizes.layers * hidden; index += blockDim.x) {
        states[index] = splat<PATHS>(job.last.own()[(size_t(index / hidden) * sizes.rows + tile.row) * hidden + index % hidden]);
    }

    for (int ahead = 0, own_lags = 0; ahead < sizes.horizon; ahead++) {
        while (own_lags < sizes.lags && int(job.lags[own_lags]) <= ahead) own_lags++;
        for (int index = threadIdx.x; index < own_lags * PATHS; index += blockDim.x) {
            const int lag = index % own_lags, n = index / own_lags;
            const float drawn = n < own_paths ? out[size_t(n) * sizes.horizon + ahead - job.lags[lag]] : 0.0f;
            lagged[lag].at[n] = tile.as_input(sizes, ahead - job.lags[lag], drawn);
        }
        __syncthreads();
        const float *head = step_layers(sizes, job.weights.own(), tile.known_gates(sizes, job, ahead), lagged, own_lags, states, activated);

        if (const int output = threadIdx.x / PATHS, n = threadIdx.x % PATHS; output < sizes.outputs) {
            const Paths *top = states + 2 * (sizes.layers - 1) * hidden;
            float sum = head[hidden * sizes.outputs + output];
            for (int unit = 0; unit < hidden; unit++) sum += head[unit * sizes.outputs + output] * top[unit].at[n];
            if (output == 0 && has_linear_term(sizes.likelihood)) {
                const float *linear = head + (hidden + 1) * sizes.outputs;
                sum += tile.known_mean(sizes, job, linear, ahead, own_lags);
                for (int lag = 0; lag < own_lags; lag++) sum += linear[lag] * lagged[lag].at[n];
            }
            outputs[output].at[n] = sum;
        }
        __syncthreads();
        if (const int n = threadIdx.x; n < own_paths) {
            const Outputs own = {outputs[0].at[n], outputs[1].at[n], sizes.outputs > 2 ? outputs[2].at[n] : 0.0f};
            tile.draw_step(sizes, sizes.likelihood, own, n, ahead);
        }
        __syncthreads();
    }
}

// A block works in shared memory or, where its `packs` don't fit there, in its share of scratch.
KERNEL general_roll_out(Sizes sizes, Rollout job, int packs) {
    DYNAMIC_SHARED(arrays);
    if (job.scratch.start) {
        roll_out_in(sizes, job, reinterpret_cast<Paths *>(job.scratch.own()) + size_t(blockIdx.x) * packs);
    } else {
        roll_out_in(sizes, job, reinterpret_cast<Paths *>(arrays));
    }
}
