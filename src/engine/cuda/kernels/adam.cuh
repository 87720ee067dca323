// Summing, clipping and Adam. Whether to skip an update is decided here, so the host never waits.
#pragma once
#include "common.cuh"

constexpr double BETA_1 = 0.9, BETA_2 = 0.999, EPSILON = 1e-8, NORM_EPSILON = 1e-6;

// A member's running totals, which stay on the device between readings.
struct Totals {
    double pending_loss, pending_count, tally_loss, tally_count, skipped, steps_taken;
};

// What a backward pass leaves to be added up.
struct Parts {
    // [slice_count, slice_length]: shares of the gradient's first slice_length values.
    Array<const float> slices;
    // [score_count, 2]: losses and their counts.
    Array<const double> scores;
    int slice_count, slice_length, score_count, unused;
};

// Adds the parts to the pending gradient and loss, in a fixed order. Each of at most THREADS blocks
// writes its share of the gradient's squared norm.
KERNEL collect_gradient(int count, Parts parts, Array<float> gradient, Array<double> squares, Array<Totals> totals) {
    double square = 0.0;
    for (size_t index = thread_index(); index < size_t(count); index += size_t(gridDim.x) * THREADS) {
        float sum = gradient.own()[index];
        if (index < size_t(parts.slice_length)) {
#pragma unroll 8
            for (int slice = 0; slice < parts.slice_count; slice++) sum += parts.slices.own()[size_t(slice) * parts.slice_length + index];
            gradient.own()[index] = sum;
        }
        square += double(sum) * sum;
    }
    square = block_sum(square);
    if (threadIdx.x == 0) squares.own()[blockIdx.x] = square;
    if (blockIdx.x != 0) return;

    double loss = 0.0, points = 0.0;
    for (int score = threadIdx.x; score < parts.score_count; score += THREADS) {
        loss += parts.scores.own()[2 * score];
        points += parts.scores.own()[2 * score + 1];
    }
    loss = block_sum(loss), points = block_sum(points);
    if (threadIdx.x == 0) totals.own()->pending_loss += loss, totals.own()->pending_count += points;
}

struct AdamStep {
    double learning_rate, clip, weight_decay;
};

struct Plan {
    bool applies;
    float scale, rate, second_correction, decay;
};

// Also brings the totals to what they are after the update.
DEVICE Plan plan_update(AdamStep step, double norm, Totals &totals) {
    const double loss = totals.pending_loss, count = totals.pending_count;
    totals.pending_loss = totals.pending_count = 0.0;
    if (!(isfinite(norm) && isfinite(loss))) {
        totals.skipped += 1.0;
        return {};
    }
    if (count == 0.0) return {};
    totals.tally_loss += loss;
    totals.tally_count += count;
    const double steps = totals.steps_taken += 1.0;
    return {true, float(fmin(step.clip / (norm / count + NORM_EPSILON), 1.0) / count),
            float(step.learning_rate / (1.0 - pow(BETA_1, steps))), float(1.0 / sqrt(1.0 - pow(BETA_2, steps))),
            float(1.0 - step.learning_rate * step.weight_decay)};
}

// Has the grid of collect_gradient, and clears the gradient. Every block makes the same plan, which
// saves a launch, so the new totals go elsewhere than where the other blocks are still reading.
KERNEL apply_update(int count, AdamStep step, Array<const double> squares, Array<const Totals> totals, Array<Totals> new_totals,
                    Array<float> gradient, Array<float> weights, Array<float> first_moment, Array<float> second_moment) {
    __shared__ Plan plan;
    const double square = block_sum(threadIdx.x < gridDim.x ? squares.own()[threadIdx.x] : 0.0);
    if (threadIdx.x == 0) {
        Totals own = *totals.own();
        plan = plan_update(step, sqrt(square), own);
        if (blockIdx.x == 0) *new_totals.own() = own;
    }
    __syncthreads();
    for (size_t index = thread_index(); index < size_t(count); index += size_t(gridDim.x) * THREADS) {
        const float scaled = gradient.own()[index] * plan.scale;
        gradient.own()[index] = 0.0f;
        if (!plan.applies) continue;
        float &weight = weights.own()[index], &first = first_moment.own()[index], &second = second_moment.own()[index];
        const float new_first = float(BETA_1) * first + float(1.0 - BETA_1) * scaled;
        const float new_second = float(BETA_2) * second + float(1.0 - BETA_2) * scaled * scaled;
        weight = weight * plan.decay - plan.rate * new_first / (sqrtf(new_second) * plan.second_correction + float(EPSILON));
        first = new_first, second = new_second;
    }
}
