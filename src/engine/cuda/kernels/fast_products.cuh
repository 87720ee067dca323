// The fast engine's matrix products, so that it needs no cuBLAS. They are long and thin, so a block
// takes a small tile of the result, and a thread keeps 4 x 8 of its sums in registers.
#pragma once
#include "common.cuh"

constexpr int TILE_ROWS = 32, TILE_COLUMNS = 64, TILE_DEPTH = 16, TILE_THREADS = 64;
constexpr int MOST_PRODUCTS = 8;

// out, [rows, columns], is left, [rows, depth], times right, [depth, columns]. A stride is the
// distance between the rows of a matrix as it lies in memory, before any transposition.
struct Product {
    Array<const float> left, right;
    Array<float> out;
    int rows, columns, depth, left_stride, right_stride, out_stride;

    DEVICE int column_tiles() const { return (columns + TILE_COLUMNS - 1) / TILE_COLUMNS; }
    DEVICE int tiles() const { return (rows + TILE_ROWS - 1) / TILE_ROWS * column_tiles(); }
};

// Carries one factor to shared memory, EXTENT x TILE_DEPTH at a time and padded with zeros.
// Neighbouring threads read neighbouring values, along the depth if DEPTH_IS_CONTIGUOUS.
template <int EXTENT, bool DEPTH_IS_CONTIGUOUS> struct Factor {
    static constexpr int HELD = EXTENT * TILE_DEPTH / TILE_THREADS, RUN = DEPTH_IS_CONTIGUOUS ? TILE_DEPTH : EXTENT;
    // Rows are one pack longer than they need be, which spreads a column over the banks.
    using Shared = Pack<4>[TILE_DEPTH][EXTENT / 4 + 1];

    const float *next;
    int stride, extent;
    float held[HELD];

    DEVICE Factor(const float *matrix, int stride, int first, int extent, int first_depth) : stride(stride), extent(extent - first) {
        const size_t line = DEPTH_IS_CONTIGUOUS ? first : first_depth, along = DEPTH_IS_CONTIGUOUS ? first_depth : first;
        next = matrix + (line + line_of(0)) * stride + along + threadIdx.x % RUN;
    }

    DEVICE static int line_of(int index) { return threadIdx.x / RUN + index * (TILE_THREADS / RUN); }
    DEVICE static int place_of(int index) { return DEPTH_IS_CONTIGUOUS ? line_of(index) : threadIdx.x % RUN; }
    DEVICE static int depth_of(int index) { return DEPTH_IS_CONTIGUOUS ? threadIdx.x % RUN : line_of(index); }

    DEVICE void load(int depth_left) {
#pragma unroll
        for (int index = 0; index < HELD; index++) {
            const bool exists = place_of(index) < extent && depth_of(index) < depth_left;
            held[index] = exists ? next[index * (TILE_THREADS / RUN) * stride] : 0.0f;
        }
        next += DEPTH_IS_CONTIGUOUS ? TILE_DEPTH : TILE_DEPTH * stride;
    }

    // A pack holds every eighth place, so that eight threads write neighbouring results.
    DEVICE void store(Shared &shared) const {
#pragma unroll
        for (int index = 0; index < HELD; index++) {
            const int place = place_of(index);
            shared[depth_of(index)][place / 32 * 8 + place % 8].at[place / 8 % 4] = held[index];
        }
    }
};

// Writes one tile of the product, over the depths from first to end.
template <bool LEFT_IS_TRANSPOSED, bool RIGHT_IS_TRANSPOSED>
DEVICE void multiply_tile(const Product &product, int tile, int first, int end, float *out) {
    using Left = Factor<TILE_ROWS, !LEFT_IS_TRANSPOSED>;
    using Right = Factor<TILE_COLUMNS, RIGHT_IS_TRANSPOSED>;
    __shared__ typename Left::Shared lefts;
    __shared__ typename Right::Shared rights;
    const int first_row = tile / product.column_tiles() * TILE_ROWS, first_column = tile % product.column_tiles() * TILE_COLUMNS;
    const int down = threadIdx.x / 8, across = threadIdx.x % 8;
    Left left(product.left.own(), product.left_stride, first_row, product.rows, first);
    Right right(product.right.own(), product.right_stride, first_column, product.columns, first);

    float sums[4][2][4] = {};
    left.load(end - first), right.load(end - first);
    for (int depth_left = end - first; depth_left > 0; depth_left -= TILE_DEPTH) {
        left.store(lefts), right.store(rights);
        __syncthreads();
        // The next values are on their way while these are multiplied.
        left.load(depth_left - TILE_DEPTH), right.load(depth_left - TILE_DEPTH);
#pragma unroll
        for (int k = 0; k < TILE_DEPTH; k++) {
            if (k % 4 == 0 && k >= depth_left) break;
            const Pack<4> rows = lefts[k][down], columns[2] = {rights[k][across], rights[k][8 + across]};
#pragma unroll
            for (int index = 0; index < 8; index++) {
#pragma unroll
                for (int j = 0; j < 4; j++) sums[index / 2][index % 2][j] += rows.at[index / 2] * columns[index % 2].at[j];
            }
        }
        __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < 4; i++) {
#pragma unroll
        for (int j = 0; j < 8; j++) {
            const int row = first_row + down + 8 * i, column = first_column + across + 8 * j;
            if (row < product.rows && column < product.columns) out[size_t(row) * product.out_stride + column] = sums[i][j / 4][j % 4];
        }
    }
}

KERNEL_OF(TILE_THREADS) fast_multiply(Product product) {
    multiply_tile<false, false>(product, blockIdx.x, 0, product.depth, product.out.own());
}

KERNEL_OF(TILE_THREADS) fast_multiply_by_transposed(Product product) {
    multiply_tile<false, true>(product, blockIdx.x, 0, product.depth, product.out.own());
}

struct Products {
    Product at[MOST_PRODUCTS];
};

// Several gradients of weights, each a transposed left times right. Their depth is all the batch's
// points, so it is cut into gridDim.z slices, whose results lie slice_stride apart for
// collect_gradient to add in order.
KERNEL_OF(TILE_THREADS) fast_weight_gradients(Products products, int slice_stride) {
    int tile = blockIdx.x, index = 0;
    for (; tile >= products.at[index].tiles(); index++) tile -= products.at[index].tiles();
    const Product product = products.at[index];
    const int length = ((product.depth - 1) / (gridDim.z * TILE_DEPTH) + 1) * TILE_DEPTH, first = blockIdx.z * length;
    float *out = product.out.own() + size_t(blockIdx.z) * slice_stride;
    multiply_tile<true, false>(product, tile, first, min(first + length, product.depth), out);
}
