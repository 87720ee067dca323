// What all kernels share. The structs mirror those of ../arguments.rs, field for field.
#pragma once
#include <stddef.h>

// The host can't spell a block's dynamic shared memory this way, so a test build replaces it.
#ifndef DYNAMIC_SHARED
#define DYNAMIC_SHARED(name) extern __shared__ __align__(16) float name[]
#endif
// Without the 1, ptxas would spill registers to fit a second block of that size.
#define KERNEL extern "C" __global__ void __launch_bounds__(512, 1)
#define DEVICE __device__ __forceinline__

constexpr int GATES = 4;
constexpr int MAX_OUTPUTS = 3;
// The threads of a kernel that sums across its block.
constexpr int SUM_THREADS = 256;
constexpr float INPUT_LIMIT = 50.0f;

struct Sizes {
    int rows, warmup, horizon, reach;
    int hidden, layers, lags, reals, categories, embedded, outputs, likelihood;

    DEVICE int steps() const { return warmup + horizon; }
    DEVICE int first_depth() const { return hidden + 1 + lags + reals + embedded; }
};

// One row of an uploaded batch.
struct Window {
    const unsigned *key, *categories, *observed;
    const float *scale, *floor, *values, *reals;

    DEVICE Window(const Sizes &sizes, const unsigned *batch, int row) {
        const size_t steps = sizes.steps(), value_count = sizes.reach + steps;
        key = batch + row * (4 + value_count + steps * (sizes.reals + sizes.categories) + sizes.horizon);
        scale = reinterpret_cast<const float *>(key + 2);
        floor = scale + 1;
        values = floor + 1;
        reals = values + value_count;
        categories = reinterpret_cast<const unsigned *>(reals + steps * sizes.reals);
        observed = categories + steps * sizes.categories;
    }
};

// The places in the running totals, which stay on the device between readings.
enum Total {
    PENDING_LOSS, PENDING_COUNT, TALLY_LOSS, TALLY_COUNT, SKIPPED, STEPS_TAKEN, PLAIN_LOSS, PLAIN_COUNT,
};

DEVICE size_t thread_index() { return size_t(blockIdx.x) * blockDim.x + threadIdx.x; }

DEVICE float sigmoid(float x) { return 1.0f / (1.0f + expf(-x)); }

// Sums in a fixed order, with no atomics. Every thread of the block must call it.
DEVICE double block_sum(double value) {
    __shared__ double sums[SUM_THREADS];
    sums[threadIdx.x] = value;
    __syncthreads();
    for (unsigned half = SUM_THREADS / 2; half > 0; half /= 2) {
        if (threadIdx.x < half) sums[threadIdx.x] += sums[threadIdx.x + half];
        __syncthreads();
    }
    const double sum = sums[0];
    __syncthreads();
    return sum;
}

struct Bits {
    unsigned a, b, c, d;
};

// Philox 4x32-10, as in src/random.rs.
DEVICE Bits philox(const unsigned *key, Bits counter) {
    unsigned low = key[0], high = key[1];
#pragma unroll
    for (int round = 0; round < 10; round++) {
        const unsigned long long first = counter.a * 0xD2511F53ull, second = counter.c * 0xCD9E8D57ull;
        counter = {unsigned(second >> 32) ^ counter.b ^ low, unsigned(second),
                   unsigned(first >> 32) ^ counter.d ^ high, unsigned(first)};
        low += 0x9E3779B9u;
        high += 0xBB67AE85u;
    }
    return counter;
}

// One value for each of the rows or paths that a block carries, aligned for wide loads.
template <int N> struct alignas(N >= 4 ? 16 : 4) Pack {
    float at[N];
};

// Adds x times one column of a [depth, stride] matrix to sums. Neighbouring threads take
// neighbouring columns, so the matrix is read coalesced, and x is a broadcast.
template <int N>
DEVICE void multiply_add(const Pack<N> *x, int depth, const float *column, int stride, Pack<N> &sums) {
#pragma unroll 4
    for (int k = 0; k < depth; k++) {
        const float weight = column[size_t(k) * stride];
        const Pack<N> values = x[k];
#pragma unroll
        for (int n = 0; n < N; n++) sums.at[n] += weight * values.at[n];
    }
}

// The gates' order is input, forget, candidate, output.
DEVICE float activate(float x, int column, int hidden) {
    return column / hidden == 2 ? tanhf(x) : sigmoid(x);
}

// Advances one unit of one row from its activated gates, and gives its new state.
template <int N> DEVICE float advance(const Pack<N> *gates, int hidden, int unit, int n, float &cell) {
    cell = gates[hidden + unit].at[n] * cell + gates[unit].at[n] * gates[2 * hidden + unit].at[n];
    return gates[3 * hidden + unit].at[n] * tanhf(cell);
}
