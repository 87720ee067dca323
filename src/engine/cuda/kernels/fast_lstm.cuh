// A layer's recurrence with its weights in registers, for up to UNITS units. A block owns one row,
// and four neighbouring threads share a unit. Units from H to UNITS have weights of zero, so they
// stay zero, and they touch no global memory.
//
// What the block exchanges has two buffers, so one barrier a step is enough. Each step's values are
// loaded during the step before, so that none waits for global memory.
#pragma once
#include "recurrence.cuh"

DEVICE float from_lane(float value, int distance) { return __shfl_xor_sync(~0u, value, distance); }

// A thread multiplies a quarter of the state for all four gates, and ends up with one gate's sum.
template <int UNITS> DEVICE void fast_forward(const Recurrence &job) {
    constexpr int PAIRS = UNITS / 8;
    __shared__ Pack<2> states[2][UNITS / 2];
    const int hidden = job.hidden, width = GATES * hidden, row = blockIdx.x;
    const int unit = threadIdx.x / GATES, gate = threadIdx.x % GATES;
    const bool is_real = unit < hidden, keeps_state = is_real && gate == 0, is_masked = keeps_state && job.mask.start;

    // Place g is for gate g ^ gate, which is that of the thread at distance g.
    float weights[PAIRS][2][GATES];
#pragma unroll
    for (int index = 0; index < 2 * PAIRS; index++) {
        const int k = index / 2 * 8 + 2 * gate + index % 2;
#pragma unroll
        for (int g = 0; g < GATES; g++) {
            weights[index / 2][index % 2][g] = is_real && k < hidden ? job.weights.own()[k * width + (g ^ gate) * hidden + unit] : 0.0f;
        }
    }
    float *above = job.above.own() + size_t(row) * job.above_depth;
    const size_t unit_step = size_t(job.rows) * hidden, x_step = size_t(job.rows) * job.depth, above_step = size_t(job.rows) * job.above_depth;
#pragma unroll 1
    for (int t = threadIdx.x; t < job.steps; t += GATES * UNITS) above[t * above_step + hidden] = 1.0f;
    if (threadIdx.x < UNITS) states[threadIdx.x % 2][threadIdx.x / 2] = {};

    const size_t place = size_t(row) * hidden + unit;
    float *gates = job.gates.own() + size_t(row) * width + gate * hidden + unit, *cells = job.cells.own() + place;
    float *x = job.x.own() + size_t(row) * job.depth + unit;
    const float *mask = job.mask.own() + place, slope = gate == 2 ? TANH : SIGMOID;
    above += job.above_states + unit;
    float state = 0.0f, cell = 0.0f, given = is_real ? *gates : 0.0f, factor = is_masked ? *mask : 1.0f;
    __syncthreads();
#pragma unroll 1
    for (int t = 0; t < job.steps; t++) {
        const bool has_next = t + 1 < job.steps;
        const float next_given = is_real && has_next ? gates[GATES * unit_step] : 0.0f;
        const float next_factor = is_masked && has_next ? mask[unit_step] : 1.0f;
        float sums[GATES] = {given};
#pragma unroll
        for (int pair = 0; pair < PAIRS; pair++) {
            const Pack<2> previous = states[t & 1][GATES * pair + gate];
#pragma unroll
            for (int g = 0; g < GATES; g++) sums[g] = fmaf(weights[pair][1][g], previous.at[1], fmaf(weights[pair][0][g], previous.at[0], sums[g]));
        }
        const float second = from_lane(sums[1], 1), third = from_lane(sums[2], 2), fourth = from_lane(sums[3], 3);
        const float own = squash((sums[0] + second) + (third + fourth), slope);
        // These names are right only in the input gate's thread, which is the one that keeps the state.
        const float forget = from_lane(own, 1), candidate = from_lane(own, 2), output = from_lane(own, 3);
        if (is_real) *gates = own;
        if (keeps_state) *x = state;
        cell = fmaf(forget, cell, own * candidate);
        state = output * squash(cell, TANH);
        if (keeps_state) {
            states[~t & 1][unit / 2].at[unit % 2] = state;
            *cells = cell;
            *above = state * factor;
        }
        given = next_given, factor = next_factor;
        gates += GATES * unit_step, cells += unit_step, mask += unit_step, x += x_step, above += above_step;
        __syncthreads();
    }
    if (keeps_state) job.last.own()[place] = state, job.last.own()[unit_step + place] = cell;
}

// What the backward pass reads of one unit at one step.
struct Recorded {
    float input, forget, candidate, output, previous_cell, d_above, factor;
};

// A thread works out one gate's gradient. It then multiplies all four gates of every fourth unit,
// which is a quarter of its own unit's gradient at the step before.
template <int UNITS> DEVICE void fast_backward(const Recurrence &job) {
    __shared__ Pack<GATES> d_gates[2][UNITS];
    const int hidden = job.hidden, width = GATES * hidden, unit = threadIdx.x / GATES, gate = threadIdx.x % GATES;
    const bool is_real = unit < hidden;

    float weights[UNITS / 4][GATES];
#pragma unroll
    for (int index = 0; index < UNITS / 4; index++) {
        const int other = 4 * index + gate;
#pragma unroll
        for (int g = 0; g < GATES; g++) {
            weights[index][g] = is_real && other < hidden ? job.weights.own()[unit * width + g * hidden + other] : 0.0f;
        }
    }
    const size_t unit_step = size_t(job.rows) * hidden, last_point = size_t(job.steps - 1) * job.rows + blockIdx.x;
    const size_t place = last_point * hidden + unit;
    const float *gates = job.gates.own() + last_point * width + unit, *cells = job.cells.own() + place;
    const float *d_above = job.d_above.own() + place, *mask = job.mask.own() + place;
    float *out = job.gates.own() + last_point * width + gate * hidden + unit;
    // Steps are read in turn, from the last to the first.
    const auto read = [&](int t) {
        const bool exists = is_real && t >= 0;
        cells -= unit_step;
        const Recorded step = {
            exists ? gates[0] : 0.0f,
            exists ? gates[hidden] : 0.0f,
            exists ? gates[2 * hidden] : 0.0f,
            exists ? gates[3 * hidden] : 0.0f,
            is_real && t > 0 ? *cells : 0.0f,
            is_real && t >= job.first_scored ? *d_above : 0.0f,
            exists && job.mask.start ? *mask : 1.0f,
        };
        gates -= GATES * unit_step, d_above -= unit_step, mask -= unit_step;
        return step;
    };

    float cell = is_real ? *cells : 0.0f, d_cell = 0.0f, d_recurrent = 0.0f;
    Recorded now = read(job.steps - 1);
    // A gate is overwritten only after the unit's other threads have read it.
    __syncthreads();
#pragma unroll 1
    for (int t = job.steps - 1; t >= job.burn_in; t--) {
        const Recorded next = read(t - 1);
        const float squashed = squash(cell, TANH), d_state = fmaf(now.d_above, now.factor, d_recurrent);
        const float d_next = fmaf(d_state, now.output * (1.0f - squashed * squashed), d_cell);
        // The gate's own value, and what it was multiplied with.
        const float own = gate < 2 ? (gate == 0 ? now.input : now.forget) : (gate == 2 ? now.candidate : now.output);
        const float partner = gate < 2 ? (gate == 0 ? now.candidate : now.previous_cell) : (gate == 2 ? now.input : squashed);
        const float d_own = (gate == 3 ? d_state : d_next) * (partner * ((1.0f - own) * (gate == 2 ? 1.0f + own : own)));
        d_gates[t & 1][unit].at[gate] = d_own;
        if (is_real) *out = d_own;
        d_cell = d_next * now.forget, cell = now.previous_cell;
        out -= GATES * unit_step;
        __syncthreads();

        float sums[GATES] = {};
#pragma unroll
        for (int index = 0; index < UNITS / 4; index++) {
            const Pack<GATES> others = d_gates[t & 1][4 * index + gate];
#pragma unroll
            for (int g = 0; g < GATES; g++) sums[g] = fmaf(weights[index][g], others.at[g], sums[g]);
        }
        d_recurrent = lane_sum<GATES>((sums[0] + sums[1]) + (sums[2] + sums[3]));
        now = next;
    }
}

#define FAST_LSTM(UNITS)                                                                        \
    KERNEL_OF(GATES *UNITS) fast_forward_##UNITS(Recurrence job) { fast_forward<UNITS>(job); }  \
    KERNEL_OF(GATES *UNITS) fast_backward_##UNITS(Recurrence job) { fast_backward<UNITS>(job); }
FAST_LSTM(16)
FAST_LSTM(32)
FAST_LSTM(40)
FAST_LSTM(48)
FAST_LSTM(64)
