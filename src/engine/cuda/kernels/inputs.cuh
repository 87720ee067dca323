// From an uploaded batch to the first layer's inputs, and their gradient back to the embeddings.
#pragma once
#include "common.cuh"

// Writes x, [T, B, depth], after its first H columns: a one, the lags, the reals, the embeddings.
// The table has the lags, then each embedded input's category column, first weight and row size.
KERNEL gather_inputs(Sizes sizes, const unsigned *batch, const unsigned *table, const float *weights, float *x) {
    const int depth = sizes.first_depth(), width = depth - sizes.hidden;
    const size_t point = thread_index() / width;
    if (point >= size_t(sizes.steps()) * sizes.rows) return;
    const int t = point / sizes.rows, column = thread_index() % width;
    const int lag = column - 1, real = lag - sizes.lags, embedded = real - sizes.reals;
    const Window window(sizes, batch, point % sizes.rows);
    float value = 1.0f;
    if (embedded >= 0) {
        const unsigned *place = table + sizes.lags + 3 * embedded;
        value = weights[place[1] + window.categories[t * sizes.categories + place[0]] * place[2]];
    } else if (real >= 0) {
        value = window.reals[t * sizes.reals + real];
    } else if (lag >= 0) {
        value = window.values[sizes.reach + t - table[lag]];
    }
    x[point * depth + sizes.hidden + column] = value;
}

// A category that occurs in the batch.
struct Occurrence {
    unsigned column, category, first_input, size, first_weight;
};

// A block for each occurrence sums its row's gradient from d_embedded: [T, B, embedded].
KERNEL embedding_gradient(Sizes sizes, const unsigned *batch, const Occurrence *occurrences,
                          const float *d_embedded, float *gradient) {
    const Occurrence own = occurrences[blockIdx.x];
    const int steps = sizes.steps();
    for (unsigned part = 0; part < own.size; part++) {
        float sum = 0.0f;
        for (size_t index = threadIdx.x; index < size_t(sizes.rows) * steps; index += SUM_THREADS) {
            const size_t row = index / steps, t = index % steps;
            if (Window(sizes, batch, row).categories[t * sizes.categories + own.column] == own.category) {
                sum += d_embedded[(t * sizes.rows + row) * sizes.embedded + own.first_input + part];
            }
        }
        const float total = block_sum(sum);
        if (threadIdx.x == 0) gradient[own.first_weight + part] += total;
    }
}
