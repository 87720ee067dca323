// A layer's recurrence over all its steps, in one launch. A block owns N rows, so it never waits
// for another block, and has a thread for each gate column. Matrix products do the rest.
#pragma once
#include "common.cuh"

struct Pass {
    int steps;
    // The row lengths of this layer's x and of the one above, and where that has our states and its one.
    int depth, above_depth, above_states, above_one;
    // Backward: the steps before this get no gradient from above.
    int first_scored;
    // The layer above, if its inputs have dropout, and otherwise 0.
    int dropout_layer;
    unsigned dropout_threshold;
    float dropout_gain;
    // Whether the recurrent weights fit in shared memory, after the block's own arrays.
    int keeps_weights;
};

DEVICE float dropout(const Pass &pass, const unsigned *key, int t, int unit) {
    if (pass.dropout_layer == 0) return 1.0f;
    const Bits bits = philox(key, {unsigned(unit / 8), unsigned(t), unsigned(pass.dropout_layer), 2});
    const unsigned word = unit % 8 < 4 ? (unit % 4 < 2 ? bits.a : bits.b) : (unit % 4 < 2 ? bits.c : bits.d);
    return (word >> 16 * (unit % 2) & 0xFFFF) < pass.dropout_threshold ? 0.0f : pass.dropout_gain;
}

// Runs body with `packs` zeroed packs and the [H, 4H] weights, in the fastest memory that holds
// them. Each branch is compiled for its own address spaces.
template <int N, typename Body>
DEVICE void with_memory(int hidden, const Pass &pass, int packs, const float *weights, float *scratch, Body body) {
    DYNAMIC_SHARED(shared);
    const auto run = [&](float *work, const float *matrix) {
        for (int index = threadIdx.x; index < packs * N; index += blockDim.x) work[index] = 0.0f;
        __syncthreads();
        body(reinterpret_cast<Pack<N> *>(work), matrix);
    };
    if (scratch) {
        run(scratch + size_t(blockIdx.x) * packs * N, weights);
    } else if (pass.keeps_weights) {
        float *kept = shared + packs * N;
        for (int index = threadIdx.x; index < GATES * hidden * hidden; index += blockDim.x) kept[index] = weights[index];
        run(shared, kept);
    } else {
        run(shared, weights);
    }
}

// gates, [T, B, 4H], comes with what the inputs add, and leaves activated. Also writes each step's
// previous state to x, its cell to cells, its state to the layer above, and the last state and
// cell to last: [2, B, H].
template <int N>
DEVICE void forward(const Sizes &sizes, const Pass &pass, const unsigned *batch, const float *recurrent, float *x,
                    float *gates, float *cells, float *above, float *last, float *scratch) {
    const int hidden = sizes.hidden, width = GATES * hidden, first_row = blockIdx.x * N;
    const int rows = min(N, sizes.rows - first_row);
    with_memory<N>(hidden, pass, 6 * hidden, recurrent, scratch, [&](Pack<N> *state, const float *matrix) {
        Pack<N> *cell = state + hidden, *activated = cell + hidden;
        for (int t = 0; t < pass.steps; t++) {
            const size_t point = size_t(t) * sizes.rows + first_row;
            for (int column = threadIdx.x; column < width; column += blockDim.x) {
                Pack<N> given, sums = {};
#pragma unroll
                for (int n = 0; n < N; n++) given.at[n] = n < rows ? gates[(point + n) * width + column] : 0.0f;
                multiply_add(state, hidden, matrix + column, width, sums);
#pragma unroll
                for (int n = 0; n < N; n++) {
                    sums.at[n] = activate(given.at[n] + sums.at[n], column, hidden);
                    if (n < rows) gates[(point + n) * width + column] = sums.at[n];
                }
                activated[column] = sums;
            }
            __syncthreads();
            for (int index = threadIdx.x; index < rows * hidden; index += blockDim.x) {
                const int n = index / hidden, unit = index % hidden;
                x[(point + n) * pass.depth + unit] = state[unit].at[n];
                state[unit].at[n] = advance(activated, hidden, unit, n, cell[unit].at[n]);
                cells[(point + n) * hidden + unit] = cell[unit].at[n];
                float *out = above + (point + n) * pass.above_depth;
                out[pass.above_states + unit] =
                    state[unit].at[n] * dropout(pass, Window(sizes, batch, first_row + n).key, t, unit);
                if (unit == 0) out[pass.above_one] = 1.0f;
            }
            __syncthreads();
        }
        for (int index = threadIdx.x; index < rows * hidden; index += blockDim.x) {
            last[size_t(first_row) * hidden + index] = state[index % hidden].at[index / hidden];
            last[size_t(sizes.rows + first_row) * hidden + index] = cell[index % hidden].at[index / hidden];
        }
    });
}

// Turns gates into their gradient, from the last step to the first. d_above is [T, B, H], and
// transposed has each gate's [H, H] block of the recurrent weights turned over.
template <int N>
DEVICE void backward(const Sizes &sizes, const Pass &pass, const unsigned *batch, const float *transposed,
                     float *gates, const float *cells, const float *d_above, float *scratch) {
    const int hidden = sizes.hidden, width = GATES * hidden, first_row = blockIdx.x * N;
    const int rows = min(N, sizes.rows - first_row);
    with_memory<N>(hidden, pass, 9 * hidden, transposed, scratch, [&](Pack<N> *d_cell, const float *matrix) {
        // Each gate's share of the previous state's gradient has a thread of its own.
        Pack<N> *d_gates = d_cell + hidden, *shares = d_gates + width;
        for (int t = pass.steps - 1; t >= 0; t--) {
            for (int index = threadIdx.x; index < rows * hidden; index += blockDim.x) {
                const int n = index / hidden, unit = index % hidden;
                const size_t point = size_t(t) * sizes.rows + first_row + n, place = point * hidden + unit;
                float *own = gates + point * width + unit;
                const float input = own[0], forget = own[hidden], candidate = own[2 * hidden], output = own[3 * hidden];
                const float squashed = tanhf(cells[place]), before = t > 0 ? cells[place - size_t(sizes.rows) * hidden] : 0.0f;
                float d_state = 0.0f;
                if (t >= pass.first_scored) {
                    d_state = d_above[place] * dropout(pass, Window(sizes, batch, first_row + n).key, t, unit);
                }
                for (int gate = 0; gate < GATES; gate++) d_state += shares[gate * hidden + unit].at[n];
                const float d_next = d_cell[unit].at[n] + d_state * output * (1.0f - squashed * squashed);
                const float d_own[GATES] = {
                    d_next * candidate * input * (1.0f - input),
                    d_next * before * forget * (1.0f - forget),
                    d_next * input * (1.0f - candidate * candidate),
                    d_state * squashed * output * (1.0f - output),
                };
#pragma unroll
                for (int gate = 0; gate < GATES; gate++) own[gate * hidden] = d_gates[gate * hidden + unit].at[n] = d_own[gate];
                d_cell[unit].at[n] = d_next * forget;
            }
            __syncthreads();
            for (int column = threadIdx.x; column < width; column += blockDim.x) {
                Pack<N> sums = {};
                multiply_add(d_gates + column / hidden * hidden, hidden, matrix + column, width, sums);
                shares[column] = sums;
            }
            __syncthreads();
        }
    });
}

#define LSTM_KERNELS(N)                                                                                       \
    KERNEL lstm_forward_##N(Sizes sizes, Pass pass, const unsigned *batch, const float *recurrent, float *x,  \
                            float *gates, float *cells, float *above, float *last, float *scratch) {          \
        forward<N>(sizes, pass, batch, recurrent, x, gates, cells, above, last, scratch);                     \
    }                                                                                                         \
    KERNEL lstm_backward_##N(Sizes sizes, Pass pass, const unsigned *batch, const float *transposed,          \
                             float *gates, const float *cells, const float *d_above, float *scratch) {        \
        backward<N>(sizes, pass, batch, transposed, gates, cells, d_above, scratch);                          \
    }
LSTM_KERNELS(1)
LSTM_KERNELS(4)

// Reads coalesced and scatters its writes, once an update, so that every backward step reads coalesced.
KERNEL transpose_gates(Sizes sizes, const float *recurrent, float *transposed) {
    const size_t hidden = sizes.hidden, width = GATES * hidden, row = thread_index() / width, column = thread_index() % width;
    if (row < hidden) transposed[column % hidden * width + column / hidden * hidden + row] = recurrent[thread_index()];
}
