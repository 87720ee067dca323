// What both roll-outs share. Each draws sample paths over the whole horizon in one launch, and
// multiplies only the paths' own draws: what the past and the covariates add comes ready.
#pragma once
#include "likelihood.cuh"

// The paths that a thread carries side by side.
constexpr int PATHS = 8;
using Paths = Pack<PATHS>;

struct Rollout {
    Array<const unsigned> batch;
    Array<const float> weights;
    // [layers, 2, B, H]: the states and cells after the context.
    Array<const float> last;
    // [horizon, B, 4H]: what is known of the first layer's gates.
    Array<const float> gates;
    Array<float> scratch;
    const unsigned *lags;
    // [B, paths, horizon], for all members: each fills its share of the paths.
    float *out;
    // The paths of a series, and the blocks that each member gives it.
    int paths, tiles;
};

// The paths that one block draws. It may have none.
struct Tile {
    int row;
    Window window;
    // Counted within the member's share.
    int first_path, paths;
    unsigned key[2];
    // [paths, horizon].
    float *out;

    // Shares and keys are those of src/engine/ensemble.rs.
    DEVICE Tile(const Sizes &sizes, const Rollout &job, int most_paths)
        : row(blockIdx.x / job.tiles), window(sizes, job.batch, row), first_path(blockIdx.x % job.tiles * most_paths) {
        const int member = blockIdx.y, each = job.paths / gridDim.y, extra = job.paths % gridDim.y;
        paths = min(most_paths, each + (member < extra) - first_path);
        out = job.out + (size_t(row) * job.paths + member * each + min(member, extra) + first_path) * sizes.horizon;
        key[0] = window.key[0], key[1] = window.key[1];
        for (int generation = 0; generation <= member; generation++) {
            const Bits child = philox(key, {0, 0, 0, ~0u});
            key[0] = child.a, key[1] = child.b;
        }
    }

    DEVICE const float *known_gates(const Sizes &sizes, const Rollout &job, int ahead) const {
        return job.gates.own() + (size_t(ahead) * sizes.rows + row) * GATES * sizes.hidden;
    }

    // What the lags that reach back before the horizon add to the mean.
    DEVICE float known_mean(const Sizes &sizes, const Rollout &job, const float *linear, int ahead, int own_lags) const {
        const float *now = window.values + sizes.reach + sizes.warmup + ahead;
        float sum = 0.0f;
#pragma unroll 4
        for (int lag = own_lags; lag < sizes.lags; lag++) sum += linear[lag] * *(now - job.lags[lag]);
        return sum;
    }

    // Writes one step of one path, and gives it.
    DEVICE float draw_step(const Sizes &sizes, int likelihood, Outputs outputs, int path, int ahead) const {
        const Noise noise = {key, unsigned(first_path + path), unsigned(ahead)};
        return out[size_t(path) * sizes.horizon + ahead] = draw(sizes, likelihood, outputs, *window.scale, noise);
    }

    // A draw as later steps see it.
    DEVICE float as_input(const Sizes &sizes, int ahead, float drawn) const {
        const float bounded = fminf(fmaxf(drawn, window.bounds[2 * ahead]), window.bounds[2 * ahead + 1]);
        return fminf(fmaxf(bounded, -sizes.input_limit), sizes.input_limit);
    }
};
