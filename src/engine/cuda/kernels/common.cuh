// What all kernels share. The structs mirror those of ../arguments.rs, field for field.
#pragma once
#include <stddef.h>

// Without the 1, ptxas would spill registers to fit a second block of that size.
#define KERNEL_OF(threads) extern "C" __global__ void __launch_bounds__(threads, 1)
#define KERNEL KERNEL_OF(512)
#define DEVICE __device__ __forceinline__

// The host can't spell these, so the stand-in driver brings its own.
#ifdef __CUDACC__
#define DYNAMIC_SHARED(name) extern __shared__ __align__(16) float name[]

DEVICE float approximate_exp2(float x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

DEVICE float approximate_reciprocal(float x) {
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}
#endif

constexpr int WARP = 32;
constexpr int GATES = 4;
constexpr int MAX_OUTPUTS = 3;
// The threads of a block that works element by element, or sums.
constexpr int THREADS = 256;

// An array for each member. With a stride of 0, all members share one.
template <typename T> struct Array {
    T *start;
    size_t member_stride;

    DEVICE T *own() const { return start + blockIdx.y * member_stride; }
};

struct Sizes {
    int rows, warmup, horizon, reach;
    int hidden, layers, lags, reals, categories, embedded, outputs, likelihood;
    // The Gaussian's loss weights, and then the guards.
    float limit, sigma_power, input_limit, min_sigma, min_df, min_count;

    DEVICE int steps() const { return warmup + horizon; }
    DEVICE int first_depth() const { return hidden + 1 + lags + reals + embedded; }
};

// One row of an uploaded batch.
struct Window {
    const unsigned *key, *categories, *observed;
    const float *scale, *bounds, *values, *reals;

    DEVICE Window(const Sizes &sizes, Array<const unsigned> batch, int row) {
        const size_t steps = sizes.steps(), value_count = sizes.reach + steps;
        key = batch.own() + row * (3 + value_count + steps * (sizes.reals + sizes.categories) + 3 * sizes.horizon);
        scale = reinterpret_cast<const float *>(key + 2);
        bounds = scale + 1;
        values = bounds + 2 * sizes.horizon;
        reals = values + value_count;
        categories = reinterpret_cast<const unsigned *>(reals + steps * sizes.reals);
        observed = categories + steps * sizes.categories;
    }
};

DEVICE size_t thread_index() { return size_t(blockIdx.x) * blockDim.x + threadIdx.x; }

DEVICE float sigmoid(float x) { return 1.0f / (1.0f + expf(-x)); }

// The sigmoid for a slope of 1 and tanh for 2, with no branch, to about 3e-7. NaN passes through.
// The GPU's own tanh.approx is good only to 5e-4, which the recurrence would add up.
DEVICE float squash(float x, float slope) {
    constexpr float LOG2_E = 1.44269504f;
    return fmaf(slope, approximate_reciprocal(1.0f + approximate_exp2(x * (-LOG2_E * slope))), 1.0f - slope);
}
constexpr float SIGMOID = 1.0f, TANH = 2.0f;

// Sums over each run of LANES threads, in a fixed order. The whole warp must call it.
template <int LANES, typename T> DEVICE T lane_sum(T value) {
#pragma unroll
    for (int distance = 1; distance < LANES; distance *= 2) value += __shfl_xor_sync(~0u, value, distance);
    return value;
}

// Sums in a fixed order, with no atomics. All THREADS threads of the block must call it.
DEVICE double block_sum(double value) {
    __shared__ double sums[THREADS / WARP];
    value = lane_sum<WARP>(value);
    if (threadIdx.x % WARP == 0) sums[threadIdx.x / WARP] = value;
    __syncthreads();
    double sum = 0.0;
    for (const double part : sums) sum += part;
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

// N neighbouring values, aligned so that they load as one or two instructions.
template <int N> struct alignas(N >= 4 ? 16 : 4 * N) Pack {
    float at[N];
};

template <int N> DEVICE Pack<N> splat(float value) {
    Pack<N> all;
#pragma unroll
    for (int n = 0; n < N; n++) all.at[n] = value;
    return all;
}
