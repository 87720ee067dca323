// The one module that the engine loads. B is a batch's rows, T its steps, and H the hidden size.
// Every matrix is row-major, and arrays over a batch are [T, B, ...]. Shapes are those of one
// member of the ensemble: every launch covers all members, and blockIdx.y is the member.
#include "adam.cuh"
#include "fast_lstm.cuh"
#include "fast_products.cuh"
#include "fast_rollout.cuh"
#include "general_lstm.cuh"
#include "general_rollout.cuh"
#include "head.cuh"
#include "inputs.cuh"
