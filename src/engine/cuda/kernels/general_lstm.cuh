// A layer's recurrence for any number of units. A block owns N rows, so it never waits for another
// block, and has a thread for each gate column.
#pragma once
#include "general_cell.cuh"
#include "recurrence.cuh"

DEVICE float dropout(const Recurrence &job, size_t place) { return job.mask.start ? job.mask.own()[place] : 1.0f; }

// Runs body with `packs` zeroed packs and the [H, 4H] weights, in the fastest memory that holds
// them. Each branch is compiled for its own address spaces.
template <int N, typename Body>
DEVICE void with_memory(const Recurrence &job, int packs, const float *weights, bool keeps_weights, Array<float> scratch, Body body) {
    DYNAMIC_SHARED(shared);
    const int hidden = job.hidden;
    const auto run = [&](float *work, const float *matrix) {
        for (int index = threadIdx.x; index < packs * N; index += blockDim.x) work[index] = 0.0f;
        __syncthreads();
        body(reinterpret_cast<Pack<N> *>(work), matrix);
    };
    if (scratch.start) {
        run(scratch.own() + size_t(blockIdx.x) * packs * N, weights);
    } else if (keeps_weights) {
        float *kept = shared + packs * N;
        for (int index = threadIdx.x; index < GATES * hidden * hidden; index += blockDim.x) kept[index] = weights[index];
        run(shared, kept);
    } else {
        run(shared, weights);
    }
}

template <int N> DEVICE void general_forward(const Recurrence &job, bool keeps_weights, Array<float> scratch) {
    const int hidden = job.hidden, width = GATES * hidden, first_row = blockIdx.x * N;
    const int rows = min(N, job.rows - first_row);
    float *x = job.x.own(), *gates = job.gates.own(), *cells = job.cells.own(), *above = job.above.own(), *last = job.last.own();
    with_memory<N>(job, 6 * hidden, job.weights.own(), keeps_weights, scratch, [&](Pack<N> *state, const float *matrix) {
        Pack<N> *cell = state + hidden, *activated = cell + hidden;
        for (int t = 0; t < job.steps; t++) {
            const size_t point = size_t(t) * job.rows + first_row;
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
                x[(point + n) * job.depth + unit] = state[unit].at[n];
                state[unit].at[n] = advance(activated, hidden, unit, n, cell[unit].at[n]);
                cells[(point + n) * hidden + unit] = cell[unit].at[n];
                float *out = above + (point + n) * job.above_depth;
                out[job.above_states + unit] = state[unit].at[n] * dropout(job, (point + n) * hidden + unit);
                if (unit == 0) out[hidden] = 1.0f;
            }
            __syncthreads();
        }
        for (int index = threadIdx.x; index < rows * hidden; index += blockDim.x) {
            last[size_t(first_row) * hidden + index] = state[index % hidden].at[index / hidden];
            last[size_t(job.rows + first_row) * hidden + index] = cell[index % hidden].at[index / hidden];
        }
    });
}

// transposed has each gate's [H, H] block of the recurrent weights turned over.
template <int N>
DEVICE void general_backward(const Recurrence &job, const float *transposed, bool keeps_weights, Array<float> scratch) {
    const int hidden = job.hidden, width = GATES * hidden, first_row = blockIdx.x * N;
    const int rows = min(N, job.rows - first_row);
    float *gates = job.gates.own();
    const float *cells = job.cells.own(), *d_above = job.d_above.own();
    with_memory<N>(job, 9 * hidden, transposed, keeps_weights, scratch, [&](Pack<N> *d_cell, const float *matrix) {
        // Each gate's share of the previous state's gradient has a thread of its own.
        Pack<N> *d_gates = d_cell + hidden, *shares = d_gates + width;
        for (int t = job.steps - 1; t >= job.burn_in; t--) {
            for (int index = threadIdx.x; index < rows * hidden; index += blockDim.x) {
                const int n = index / hidden, unit = index % hidden;
                const size_t point = size_t(t) * job.rows + first_row + n, place = point * hidden + unit;
                float *own = gates + point * width + unit;
                const float input = own[0], forget = own[hidden], candidate = own[2 * hidden], output = own[3 * hidden];
                const float squashed = tanhf(cells[place]), before = t > 0 ? cells[place - size_t(job.rows) * hidden] : 0.0f;
                float d_state = t >= job.first_scored ? d_above[place] * dropout(job, place) : 0.0f;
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

#define GENERAL_LSTM(N)                                                                                             \
    KERNEL general_forward_##N(Recurrence job, int keeps_weights, Array<float> scratch) {                           \
        general_forward<N>(job, keeps_weights, scratch);                                                            \
    }                                                                                                               \
    KERNEL general_backward_##N(Recurrence job, Array<const float> transposed, int keeps_weights, Array<float> scratch) { \
        general_backward<N>(job, transposed.own(), keeps_weights, scratch);                                         \
    }
GENERAL_LSTM(1)
GENERAL_LSTM(4)

// Reads coalesced and scatters its writes, once an update, so that every backward step reads coalesced.
KERNEL general_transpose(Recurrence job, Array<float> transposed) {
    const size_t hidden = job.hidden, width = GATES * hidden, row = thread_index() / width, column = thread_index() % width;
    if (row < hidden) transposed.own()[column % hidden * width + column / hidden * hidden + row] = job.weights.own()[thread_index()];
}
