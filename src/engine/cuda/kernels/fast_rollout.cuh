// The roll-out for up to 64 units. A block takes up to 128 paths of one series, and a thread holds
// the gates of 8 paths by 2 units, so that four loads feed 64 multiply-adds.
#pragma once
#include "rollout.cuh"

constexpr int MOST_PAIRS = 32;

// One row of a layer's matrix, with each unit's gates side by side. Its length is fixed, so that the
// inner loop has constant offsets.
struct PackedRow {
    Pack<GATES> units[2][MOST_PAIRS];
};

// All layers' matrices follow each other in the weights, as one of [rows, 4H]. A block packs a row.
KERNEL_OF(2 * MOST_PAIRS) fast_pack_weights(int hidden, Array<const float> weights, Array<float> packed) {
    const int unit = threadIdx.x;
    const float *row = weights.own() + size_t(blockIdx.x) * GATES * hidden;
    Pack<GATES> gates;
#pragma unroll
    for (int gate = 0; gate < GATES; gate++) gates.at[gate] = unit < hidden ? row[gate * hidden + unit] : 0.0f;
    reinterpret_cast<PackedRow *>(packed.own())[blockIdx.x].units[unit % 2][unit / 2] = gates;
}

// The gates' sums of one thread's pair of units.
struct PairSums {
    int pair;
    Paths at[2][GATES];

    DEVICE void add(const PackedRow &row, const Paths inputs) {
#pragma unroll
        for (int half = 0; half < 2; half++) {
            const Pack<GATES> weights = row.units[half][pair];
#pragma unroll
            for (int gate = 0; gate < GATES; gate++) {
#pragma unroll
                for (int n = 0; n < PATHS; n++) at[half][gate].at[n] += weights.at[gate] * inputs.at[n];
            }
        }
    }

    DEVICE void add(const PackedRow *rows, const Paths *inputs, int depth) {
#pragma unroll 2
        for (int k = 0; k < depth; k++) add(rows[k], inputs[k]);
    }

    // Advances one unit's cell, and gives its new state.
    DEVICE Paths advance(int half, Paths &kept_cell) const {
        const Paths *gates = at[half];
        Paths cell = kept_cell, state;
#pragma unroll
        for (int n = 0; n < PATHS; n++) {
            const float added = squash(gates[0].at[n], SIGMOID) * squash(gates[2].at[n], TANH);
            cell.at[n] = fmaf(squash(gates[1].at[n], SIGMOID), cell.at[n], added);
            state.at[n] = squash(gates[3].at[n], SIGMOID) * squash(cell.at[n], TANH);
        }
        kept_cell = cell;
        return state;
    }
};

// A block's arrays. A group is PATHS paths, and has a thread for each pair of units.
struct Groups {
    int count, pairs, layers;
    // In shared memory, [groups, layers * 2 * pairs + 1]. The one spreads the groups over the banks.
    Paths *states;
    // In global memory, so that any depth and horizon fit: [layers, 2, threads] and [horizon, groups].
    Paths *cells, *drawn;

    DEVICE Groups(const Sizes &sizes, const Rollout &job, float *shared) : pairs((sizes.hidden + 1) / 2), layers(sizes.layers) {
        count = blockDim.x / pairs;
        states = reinterpret_cast<Paths *>(shared);
        cells = reinterpret_cast<Paths *>(job.scratch.own()) + size_t(blockIdx.x) * (2 * layers * blockDim.x + sizes.horizon * count);
        drawn = cells + 2 * layers * blockDim.x;
    }

    DEVICE Paths *state(int group, int layer) const { return states + group * (layers * 2 * pairs + 1) + layer * 2 * pairs; }
    DEVICE Paths &own_cell(int layer, int half) const { return cells[(2 * layer + half) * blockDim.x + threadIdx.x]; }
};

// Takes all layers one step on. A layer's rows are for its previous state, a one, and its inputs.
DEVICE void step_groups(const Sizes &sizes, const Rollout &job, const Groups &groups, const PackedRow *rows, const float *known,
                        int ahead, int own_lags) {
    const int hidden = sizes.hidden, group = threadIdx.x / groups.pairs, pair = threadIdx.x % groups.pairs;
    for (int layer = 0; layer < sizes.layers; layer++) {
        PairSums sums;
        sums.pair = pair;
#pragma unroll
        for (int half = 0; half < 2; half++) {
            const int unit = min(2 * pair + half, hidden - 1);
#pragma unroll
            for (int gate = 0; gate < GATES; gate++) {
                sums.at[half][gate] = splat<PATHS>(layer == 0 ? known[gate * hidden + unit] : rows[hidden].units[half][pair].at[gate]);
            }
        }
        Paths *state = groups.state(group, layer);
        sums.add(rows, state, hidden);
        rows += hidden + 1;
        if (layer == 0) {
#pragma unroll 1
            for (int lag = 0; lag < own_lags; lag++) sums.add(rows[lag], groups.drawn[(ahead - job.lags[lag]) * groups.count + group]);
            rows += sizes.first_depth() - hidden - 1;
        } else {
            sums.add(rows, groups.state(group, layer - 1), hidden);
            rows += hidden;
        }
        const Paths first = sums.advance(0, groups.own_cell(layer, 0)), second = sums.advance(1, groups.own_cell(layer, 1));
        __syncthreads();
        state[2 * pair] = first, state[2 * pair + 1] = second;
        __syncthreads();
    }
}

// The likelihood's parameters for one path, from its top state and its lags.
template <int LIKELIHOOD>
DEVICE Outputs head_of(const Sizes &sizes, const Rollout &job, const Tile &tile, const Groups &groups, int path, int ahead, int own_lags) {
    const int hidden = sizes.hidden, outputs = outputs_of(LIKELIHOOD), group = path / PATHS, n = path % PATHS;
    const float *head = job.weights.own() + size_t(sizes.first_depth() + (sizes.layers - 1) * (2 * hidden + 1)) * GATES * hidden;
    const float *bias = head + hidden * outputs, *linear = bias + outputs;
    const Paths *top = groups.state(group, sizes.layers - 1);
    Outputs sums = {bias[0], bias[1], outputs > 2 ? bias[2] : 0.0f};
#pragma unroll 4
    for (int unit = 0; unit < hidden; unit++) sums.add(head + unit * outputs, outputs, top[unit].at[n]);
    if (has_linear_term(LIKELIHOOD)) {
        sums.first += tile.known_mean(sizes, job, linear, ahead, own_lags);
#pragma unroll 2
        for (int lag = 0; lag < own_lags; lag++) sums.first += linear[lag] * groups.drawn[(ahead - job.lags[lag]) * groups.count + group].at[n];
    }
    return sums;
}

// The likelihood is fixed when compiling, so that the Gaussian carries none of the counts' f64 code.
template <int LIKELIHOOD> DEVICE void fast_roll_out(const Sizes &sizes, const Rollout &job, Array<const float> packed) {
    DYNAMIC_SHARED(shared);
    const Groups groups(sizes, job, shared);
    const Tile tile(sizes, job, groups.count * PATHS);
    if (tile.paths <= 0) return;
#pragma unroll 1
    for (int index = 0; index < 2 * sizes.layers; index++) {
        const int layer = index / 2, half = index % 2, unit = 2 * (threadIdx.x % groups.pairs) + half;
        const float *last = job.last.own() + (size_t(2 * layer) * sizes.rows + tile.row) * sizes.hidden + min(unit, sizes.hidden - 1);
        groups.state(threadIdx.x / groups.pairs, layer)[unit] = splat<PATHS>(last[0]);
        groups.own_cell(layer, half) = splat<PATHS>(last[size_t(sizes.rows) * sizes.hidden]);
    }

    const PackedRow *rows = reinterpret_cast<const PackedRow *>(packed.own());
    for (int ahead = 0, own_lags = 0; ahead < sizes.horizon; ahead++) {
        __syncthreads();
        while (own_lags < sizes.lags && int(job.lags[own_lags]) <= ahead) own_lags++;
        step_groups(sizes, job, groups, rows, tile.known_gates(sizes, job, ahead), ahead, own_lags);
#pragma unroll 1
        for (int path = threadIdx.x; path < groups.count * PATHS; path += blockDim.x) {
            float input = 0.0f;
            if (path < tile.paths) {
                const Outputs outputs = head_of<LIKELIHOOD>(sizes, job, tile, groups, path, ahead, own_lags);
                input = tile.as_input(sizes, ahead, tile.draw_step(sizes, LIKELIHOOD, outputs, path, ahead));
            }
            groups.drawn[ahead * groups.count + path / PATHS].at[path % PATHS] = input;
        }
    }
}

// A larger block would leave a thread too few registers.
#define FAST_ROLL_OUT(name, LIKELIHOOD) \
    KERNEL_OF(384) fast_roll_out_##name(Sizes sizes, Rollout job, Array<const float> packed) { fast_roll_out<LIKELIHOOD>(sizes, job, packed); }
FAST_ROLL_OUT(gaussian, GAUSSIAN)
FAST_ROLL_OUT(student_t, STUDENT_T)
FAST_ROLL_OUT(negative_binomial, NEGATIVE_BINOMIAL)
