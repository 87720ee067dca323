// Lets g++ compile .cu files unchanged, for the stand-in driver. This is for tests alone.
#pragma once
#include <assert.h>
#include <math.h>
#include <stddef.h>
#include <stdint.h>

#include <limits>
#include <type_traits>
#include <utility>
#include <vector>

// build.sh finds kernels by this attribute.
#define __global__ __attribute__((used))
#define __device__
#define __host__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) alignas(bytes)
// Blocks run in turn, so one copy serves them all.
#define __shared__ static
#define DYNAMIC_SHARED(name) float *name = stand_in::dynamic_shared

struct Index {
    unsigned x, y, z;
};
extern Index blockIdx, blockDim, gridDim;
#define threadIdx (stand_in::thread_index())

namespace stand_in {
extern float *dynamic_shared;
Index thread_index();
void barrier(int line);
double shuffle(unsigned lanes, double value, int mask, int line);

struct Kernel {
    std::vector<size_t> parameter_sizes;
    void (*call)(void **arguments);
};
bool add_kernel(const char *name, Kernel kernel);

template <auto function, typename... Parameters, size_t... places>
Kernel describe(std::index_sequence<places...>) {
    return {{sizeof(Parameters)...}, [](void **arguments) { function(*static_cast<Parameters *>(arguments[places])...); }};
}

template <auto function, typename... Parameters> Kernel describe(void (*)(Parameters...)) {
    return describe<function, Parameters...>(std::index_sequence_for<Parameters...>());
}
} // namespace stand_in

#define STAND_IN_KERNEL(name) static bool added_##name = stand_in::add_kernel(#name, stand_in::describe<name>(name));

inline void __syncthreads(int line = __builtin_LINE()) { stand_in::barrier(line); }
template <typename T> T __shfl_xor_sync(unsigned lanes, T value, int mask, int = 32, int line = __builtin_LINE()) {
    return stand_in::shuffle(lanes, value, mask, line);
}

template <typename A, typename B> std::common_type_t<A, B> min(A a, B b) { return a < b ? a : b; }
template <typename A, typename B> std::common_type_t<A, B> max(A a, B b) { return a > b ? a : b; }
inline double cospi(double x) { return cos(M_PI * x); }
inline double normcdf(double x) { return 0.5 * erfc(-x / sqrt(2.0)); }
inline float cospif(float x) { return cospi(x); }
// A GPU's own are a little coarser, within two units in the last place.
inline float approximate_exp2(float x) { return exp2f(x); }
inline float approximate_reciprocal(float x) { return 1.0f / x; }

// What candle's kernels need to compile. Those that the reference engine calls use none of it.
#ifdef STAND_IN_CANDLE
struct float2 {
    float x, y;
};
struct float4 {
    float x, y, z, w;
};
struct double2 {
    double x, y;
};
inline float2 make_float2(float x, float y) { return {x, y}; }
inline float normcdff(float x) { return normcdf(x); }
inline float rsqrtf(float x) { return 1.0f / sqrtf(x); }
template <typename T> T atomicAdd(T *place, T value) { return std::exchange(*place, *place + value); }
struct __nv_fp8_e4m3 {
    __nv_fp8_e4m3(float);
    unsigned char __x;
};
constexpr int __NV_E4M3 = 0;
float __nv_cvt_fp8_to_halfraw(unsigned char, int), __half2float(float);
namespace cuda {
namespace std = ::std;
}
#endif
