// From the top states and the lags to the loss of every point of the horizon, and back.
#pragma once
#include "likelihood.cuh"

// The threads that share a point's products. One thread alone then works out its loss, which may be
// in f64.
constexpr int POINT_LANES = 8, BLOCK_POINTS = THREADS / POINT_LANES;

struct Head {
    Array<const unsigned> batch;
    // [H + 1, outputs], and then the linear term's [lags].
    Array<const float> weights;
    // Over the horizon: the top states with a one, [horizon, B, H + 1], and the first layer's x.
    Array<const float> top, x;
    // The gradients of the outputs, [horizon, B, outputs], and of the top states, [horizon, B, H].
    Array<float> d_outputs, d_top;
    // [blocks, 2]: each block's sum of the losses, and its count of the observed points.
    Array<double> scores;
};

DEVICE Outputs outputs_at(const Sizes &sizes, const Head &head, size_t point, int lane) {
    const int inputs = sizes.hidden + 1;
    const float *weights = head.weights.own(), *top = head.top.own() + point * inputs;
    Outputs sums = {};
    for (int unit = lane; unit < inputs; unit += POINT_LANES) sums.add(weights + unit * sizes.outputs, sizes.outputs, top[unit]);
    if (has_linear_term(sizes.likelihood)) {
        const float *linear = weights + inputs * sizes.outputs, *lagged = head.x.own() + point * sizes.first_depth() + inputs;
        for (int lag = lane; lag < sizes.lags; lag += POINT_LANES) sums.first += linear[lag] * lagged[lag];
    }
    return sums;
}

KERNEL score_head(Sizes sizes, Head head) {
    // Each point's outputs, and then their gradient.
    __shared__ Outputs exchanged[BLOCK_POINTS];
    const int points = sizes.horizon * sizes.rows, slot = threadIdx.x / POINT_LANES, lane = threadIdx.x % POINT_LANES;
    const int first_point = blockIdx.x * BLOCK_POINTS, point = first_point + slot;
    Outputs sums = point < points ? outputs_at(sizes, head, point, lane) : Outputs{};
    sums = {lane_sum<POINT_LANES>(sums.first), lane_sum<POINT_LANES>(sums.second), lane_sum<POINT_LANES>(sums.third)};
    if (lane == 0) exchanged[slot] = sums;
    __syncthreads();

    static_assert(BLOCK_POINTS == WARP, "the first warp takes a point in each lane");
    if (threadIdx.x < WARP) {
        const int scored = first_point + threadIdx.x, ahead = scored / sizes.rows;
        const Window window(sizes, head.batch, scored % sizes.rows);
        const bool is_observed = scored < points && window.observed[ahead];
        Outputs gradient = {};
        float loss = 0.0f;
        if (is_observed) {
            const float target = window.values[sizes.reach + sizes.warmup + ahead];
            loss = loss_of(sizes, exchanged[threadIdx.x], target, *window.scale, window.bounds + 2 * ahead, gradient);
        }
        exchanged[threadIdx.x] = gradient;
        const double total = lane_sum<WARP>(double(loss)), count = lane_sum<WARP>(float(is_observed));
        if (threadIdx.x < 2) head.scores.own()[2 * blockIdx.x + threadIdx.x] = threadIdx.x == 0 ? total : count;
    }
    __syncthreads();

    if (point >= points) return;
    const Outputs gradient = exchanged[slot];
    if (lane < sizes.outputs) {
        head.d_outputs.own()[size_t(point) * sizes.outputs + lane] = lane == 0 ? gradient.first : lane == 1 ? gradient.second : gradient.third;
    }
    for (int unit = lane; unit < sizes.hidden; unit += POINT_LANES) {
        const float *weights = head.weights.own() + unit * sizes.outputs;
        const float third = sizes.outputs > 2 ? weights[2] * gradient.third : 0.0f;
        head.d_top.own()[size_t(point) * sizes.hidden + unit] = weights[0] * gradient.first + weights[1] * gradient.second + third;
    }
}
