// From an uploaded batch to the first layer's inputs and the dropout masks, and from those inputs'
// gradient back to the embeddings.
#pragma once
#include "common.cuh"

// The table of a network has its lags, and then one of these for each input that is embedded.
struct Embedded {
    unsigned column, first_weight, size;
};

DEVICE Embedded embedded_input(const Sizes &sizes, const unsigned *table, int input) {
    return reinterpret_cast<const Embedded *>(table + sizes.lags)[input];
}

struct Dropout {
    // [layers - 1, T, B, H], or null.
    Array<float> masks;
    // A unit is dropped when its 16-bit draw is below the threshold, and otherwise gets the gain.
    unsigned threshold;
    float gain;
};

DEVICE float dropout_factor(const Dropout &dropout, const unsigned *key, int layer, int t, int unit) {
    const Bits bits = philox(key, {unsigned(unit / 8), unsigned(t), unsigned(layer), 2});
    const unsigned word = unit % 8 < 4 ? (unit % 4 < 2 ? bits.a : bits.b) : (unit % 4 < 2 ? bits.c : bits.d);
    return (word >> 16 * (unit % 2) & 0xFFFF) < dropout.threshold ? 0.0f : dropout.gain;
}

// A warp takes a point. It writes x, [T, B, depth], after the first H columns: a one, the lags, the
// reals and the embeddings.
KERNEL gather_inputs(Sizes sizes, Array<const unsigned> batch, const unsigned *table, Array<const float> weights, Array<float> x,
                     Dropout dropout) {
    const int points = sizes.steps() * sizes.rows, point = thread_index() / WARP, lane = threadIdx.x % WARP;
    if (point >= points) return;
    const int t = point / sizes.rows, depth = sizes.first_depth();
    const Window window(sizes, batch, point % sizes.rows);
    for (int column = sizes.hidden + lane; column < depth; column += WARP) {
        const int lag = column - sizes.hidden - 1, real = lag - sizes.lags, embedded = real - sizes.reals;
        float value = 1.0f;
        if (embedded >= 0) {
            const Embedded input = embedded_input(sizes, table, embedded);
            value = weights.own()[input.first_weight + window.categories[t * sizes.categories + input.column] * input.size];
        } else if (real >= 0) {
            value = window.reals[real * sizes.steps() + t];
        } else if (lag >= 0) {
            value = window.values[sizes.reach + t - table[lag]];
        }
        x.own()[size_t(point) * depth + column] = value;
    }
    if (!dropout.masks.start) return;
    for (int layer = 1; layer < sizes.layers; layer++) {
        float *mask = dropout.masks.own() + (size_t(layer - 1) * points + point) * sizes.hidden;
        for (int unit = lane; unit < sizes.hidden; unit += WARP) mask[unit] = dropout_factor(dropout, window.key, layer, t, unit);
    }
}

// A category that occurs in a row. The host sorts them, so each category's rows follow each other.
struct Occurrence {
    unsigned first_input, category, row;

    DEVICE bool is_like(const Occurrence &other) const { return first_input == other.first_input && category == other.category; }
};

// listed has a count, and then the occurrences. The block of a category's first occurrence sums
// d_embedded, [T, B, embedded], over that category's rows alone, and the steps after the burn-in.
KERNEL embedding_gradient(Sizes sizes, Array<const unsigned> batch, Array<const unsigned> listed, const unsigned *table,
                          Array<const float> d_embedded, Array<float> gradient, int burn_in) {
    const int left = int(listed.own()[0]) - int(blockIdx.x), steps = sizes.steps() - burn_in;
    const Occurrence *own = reinterpret_cast<const Occurrence *>(listed.own() + 1) + blockIdx.x;
    if (left <= 0 || (blockIdx.x > 0 && own[-1].is_like(*own))) return;
    int rows = 1;
    for (int beyond = left; rows < beyond;) {
        const int middle = (rows + beyond) / 2;
        own[middle].is_like(*own) ? rows = middle + 1 : beyond = middle;
    }

    const Embedded input = embedded_input(sizes, table, own->first_input);
    for (unsigned part = 0; part < input.size; part++) {
        float sum = 0.0f;
        for (int index = threadIdx.x; index < rows * steps; index += THREADS) {
            const int row = own[index / steps].row, t = burn_in + index % steps;
            if (Window(sizes, batch, row).categories[t * sizes.categories + input.column] == own->category) {
                sum += d_embedded.own()[(size_t(t) * sizes.rows + row) * sizes.embedded + own->first_input + part];
            }
        }
        const float total = block_sum(sum);
        if (threadIdx.x == 0) gradient.own()[input.first_weight + own->category * input.size + part] += total;
    }
}
