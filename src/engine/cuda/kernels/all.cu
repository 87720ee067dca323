// The one module that the engine loads. B is a batch's rows, T its steps, and H the hidden size.
// Arrays over a batch are [T, B, ...], and every matrix is row-major.
#include "adam.cuh"
#include "inputs.cuh"
#include "lstm.cuh"
#include "rollout.cuh"
#include "score.cuh"
