// Averaging, clipping and Adam. Whether to skip an update is decided here, so the host never waits.
#pragma once
#include "common.cuh"

constexpr double BETA_1 = 0.9, BETA_2 = 0.999, EPSILON = 1e-8, NORM_EPSILON = 1e-6;

struct AdamStep {
    double learning_rate, clip, weight_decay;
};

struct Factors {
    float applies, scale, rate, second_correction, decay;
};

KERNEL sum_squares(int count, const float *gradient, double *partial) {
    double sum = 0.0;
    for (size_t index = thread_index(); index < size_t(count); index += size_t(gridDim.x) * blockDim.x) {
        sum += double(gradient[index]) * gradient[index];
    }
    sum = block_sum(sum);
    if (threadIdx.x == 0) partial[blockIdx.x] = sum;
}

// One block, with a thread for each of at most SUM_THREADS partial sums.
KERNEL plan_update(AdamStep step, int blocks, const double *partial, double *totals, Factors *factors) {
    const double norm = sqrt(block_sum(int(threadIdx.x) < blocks ? partial[threadIdx.x] : 0.0));
    if (threadIdx.x != 0) return;
    const double loss = totals[PENDING_LOSS], count = totals[PENDING_COUNT];
    totals[PENDING_LOSS] = totals[PENDING_COUNT] = 0.0;
    *factors = {};
    if (!(isfinite(norm) && isfinite(loss))) {
        totals[SKIPPED] += 1.0;
    } else if (count > 0.0) {
        totals[TALLY_LOSS] += loss;
        totals[TALLY_COUNT] += count;
        const double steps = totals[STEPS_TAKEN] += 1.0;
        *factors = {1.0f, float(fmin(step.clip / (norm / count + NORM_EPSILON), 1.0) / count),
                    float(step.learning_rate / (1.0 - pow(BETA_1, steps))), float(1.0 / sqrt(1.0 - pow(BETA_2, steps))),
                    float(1.0 - step.learning_rate * step.weight_decay)};
    }
}

// Also clears the gradient.
KERNEL apply_update(int count, const Factors *factors, float *gradient, float *weights, float *first_moment,
                    float *second_moment) {
    const size_t index = thread_index();
    if (index >= size_t(count)) return;
    const float scaled = gradient[index] * factors->scale;
    gradient[index] = 0.0f;
    if (factors->applies == 0.0f) return;
    const float first = first_moment[index] = float(BETA_1) * first_moment[index] + float(1.0 - BETA_1) * scaled;
    const float second = second_moment[index] = float(BETA_2) * second_moment[index] + float(1.0 - BETA_2) * scaled * scaled;
    weights[index] = weights[index] * factors->decay - factors->rate * first / (sqrtf(second) * factors->second_correction + float(EPSILON));
}
