// The loss of every point of the horizon, and its sum.
#pragma once
#include "likelihood.cuh"

// Turns outputs, [horizon, B, outputs], into their gradient. Each block writes its sum of the
// losses and its count of the observed points to partial: [blocks, 2].
KERNEL score(Sizes sizes, const unsigned *batch, float *outputs, double *partial) {
    const size_t point = thread_index();
    float loss = 0.0f, count = 0.0f;
    if (point < size_t(sizes.horizon) * sizes.rows) {
        const int ahead = point / sizes.rows;
        const Window window(sizes, batch, point % sizes.rows);
        float *own = outputs + point * sizes.outputs;
        Outputs gradient = {};
        if (window.observed[ahead]) {
            const Outputs given = {own[0], own[1], sizes.outputs > 2 ? own[2] : 0.0f};
            loss = loss_of(sizes.likelihood, given, window.values[sizes.reach + sizes.warmup + ahead], *window.scale, gradient);
            count = 1.0f;
        }
        own[0] = gradient.first;
        own[1] = gradient.second;
        if (sizes.outputs > 2) own[2] = gradient.third;
    }
    const double total = block_sum(loss), points = block_sum(count);
    if (threadIdx.x == 0) {
        partial[2 * blockIdx.x] = total;
        partial[2 * blockIdx.x + 1] = points;
    }
}

// Two blocks add the two columns of partial to a loss and its count.
KERNEL add_scores(int blocks, const double *partial, double *loss_and_count) {
    double sum = 0.0;
    for (int block = threadIdx.x; block < blocks; block += SUM_THREADS) sum += partial[2 * block + blockIdx.x];
    sum = block_sum(sum);
    if (threadIdx.x == 0) loss_and_count[blockIdx.x] += sum;
}
