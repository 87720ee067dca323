// The parts of an LSTM step that the general kernels share. A pack has a value for each of the rows
// or paths that a block carries.
#pragma once
#include "common.cuh"

// Adds x times one column of a [depth, stride] matrix to sums. Neighbouring threads take
// neighbouring columns, so the matrix is read coalesced, and x is a broadcast. Eight reads are in
// flight at once, since wide networks' weights come from global memory.
template <int N>
DEVICE void multiply_add(const Pack<N> *x, int depth, const float *column, int stride, Pack<N> &sums) {
#pragma unroll 8
    for (int k = 0; k < depth; k++) {
        const float weight = column[size_t(k) * stride];
        const Pack<N> values = x[k];
#pragma unroll
        for (int n = 0; n < N; n++) sums.at[n] += weight * values.at[n];
    }
}

// The gates' order is input, forget, candidate, output.
DEVICE float activate(float x, int column, int hidden) {
    return column >= 2 * hidden && column < 3 * hidden ? tanhf(x) : sigmoid(x);
}

// Advances one unit of one row from its activated gates, and gives its new state.
template <int N> DEVICE float advance(const Pack<N> *gates, int hidden, int unit, int n, float &cell) {
    cell = gates[hidden + unit].at[n] * cell + gates[unit].at[n] * gates[2 * hidden + unit].at[n];
    return gates[3 * hidden + unit].at[n] * tanhf(cell);
}
