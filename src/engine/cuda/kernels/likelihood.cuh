// The losses, gradients and draws of src/engine/likelihood, which has their reasons.
#pragma once
#include "common.cuh"

enum Likelihood { GAUSSIAN, STUDENT_T, NEGATIVE_BINOMIAL };

constexpr float LN_SQRT_2PI = 0.91893853f;
constexpr double PI = 3.14159265358979323846, REJECTION_FROM = 12.0, FAR_TAIL = -30.0;
constexpr unsigned ATTEMPTS = 64;

struct Outputs {
    float first, second, third;

    // Adds one input times its row of the head's weights, which has `count` columns.
    DEVICE void add(const float *weights, int count, float input) {
        first += weights[0] * input;
        second += weights[1] * input;
        if (count > 2) third += weights[2] * input;
    }
};

DEVICE int outputs_of(int likelihood) { return likelihood == STUDENT_T ? 3 : 2; }

// Whether the lags also lead straight to the mean.
DEVICE bool has_linear_term(int likelihood) { return likelihood != NEGATIVE_BINOMIAL; }

// NaN passes through, as it wouldn't through fmax alone.
DEVICE float softplus(float x) { return fmaxf(x, 0.0f) + log1pf(expf(-fabsf(x))); }
DEVICE double softplus(double x) { return fmax(x, 0.0) + log1p(exp(-fabs(x))); }

// The recurrence up to 12, then the asymptotic series.
DEVICE double digamma(double x) {
    double sum = 0.0;
    for (; x < 12.0; x += 1.0) sum -= 1.0 / x;
    const double square = 1.0 / (x * x);
    return sum + log(x) - 0.5 / x - square * (1.0 / 12 - square * (1.0 / 120 - square * (1.0 / 252 - square / 240)));
}

struct Counts {
    double mean, shape;

    DEVICE Counts(const Sizes &sizes, Outputs outputs, float scale) {
        const double variation = softplus(double(outputs.second));
        mean = scale * (softplus(double(outputs.first)) + sizes.min_count);
        shape = 1.0 / (variation * variation + sizes.min_count);
    }
};

DEVICE float count_loss(const Sizes &sizes, Outputs outputs, float target, float scale, Outputs &gradient) {
    const Counts counts(sizes, outputs, scale);
    const double mean = counts.mean, shape = counts.shape, count = double(target) * scale, log_odds = log1p(mean / shape);
    double loss = shape * log_odds, d_shape = log_odds + (count - mean) / (shape + mean);
    if (count > 0.0) {
        loss += count * log1p(shape / mean) + lgamma(shape) + lgamma(count + 1.0) - lgamma(count + shape);
        d_shape += digamma(shape) - digamma(count + shape);
    }
    gradient = {float(scale * shape * (mean - count) / (mean * (shape + mean))) * sigmoid(outputs.first),
                float(-2.0 * d_shape * shape * shape * softplus(double(outputs.second))) * sigmoid(outputs.second), 0.0f};
    return loss;
}

DEVICE float gaussian_loss(const Sizes &sizes, Outputs outputs, float target, const float *bounds, Outputs &gradient) {
    const float sigma = softplus(outputs.second) + sizes.min_sigma, limit = sizes.limit;
    const float side = target <= bounds[0] ? 1.0f : target >= bounds[1] ? -1.0f : 0.0f;
    const float z = ((side == 0.0f ? target : bounds[side < 0.0f]) - outputs.first) / sigma;
    float limited = z, slope = 1.0f;
    if (fabsf(z) > limit) {
        limited = limit * copysignf(sqrtf(1.0f + 2.0f * logf(fabsf(z) / limit)), z);
        slope = limit * limit / (z * limited);
    }
    float loss = 0.5f * limited * limited + LN_SQRT_2PI + logf(sigma), d_limited = limited;
    if (side != 0.0f) {
        const double edge = side * limited, ln_density = -0.5 * edge * edge - LN_SQRT_2PI;
        const double ln_mass = edge < FAR_TAIL ? ln_density - log(-edge - 1.0 / edge) : log(normcdf(edge));
        loss = -ln_mass;
        d_limited = -side * exp(ln_density - ln_mass);
    }
    const float d_z = d_limited * slope, weight = expf(sizes.sigma_power * logf(sigma)) / sigma;
    gradient = {-d_z * weight, (float(side == 0.0f) - d_z * z) * weight * sigmoid(outputs.second), 0.0f};
    return loss;
}

DEVICE float student_t_loss(const Sizes &sizes, Outputs outputs, float target, Outputs &gradient) {
    const float sigma = softplus(outputs.second) + sizes.min_sigma, z = (target - outputs.first) / sigma;
    const double df = softplus(outputs.third) + sizes.min_df, square = double(z) * z;
    const double half = df / 2, log_kernel = log1p(square / df), share = (df + 1.0) / (df + square);
    const float loss = lgamma(half) - lgamma(half + 0.5) + 0.5 * log(df * PI) + (half + 0.5) * log_kernel;
    const float d_df = 0.5 * (digamma(half) - digamma(half + 0.5) + log_kernel + (1.0 - share * square) / df);
    const float weight = share;
    gradient = {-weight * z / sigma, (1.0f - weight * z * z) / sigma * sigmoid(outputs.second),
                d_df * sigmoid(outputs.third)};
    return loss + logf(sigma);
}

DEVICE float loss_of(const Sizes &sizes, Outputs outputs, float target, float scale, const float *bounds, Outputs &gradient) {
    if (sizes.likelihood == NEGATIVE_BINOMIAL) return count_loss(sizes, outputs, target, scale, gradient);
    if (sizes.likelihood == STUDENT_T) return student_t_loss(sizes, outputs, target, gradient);
    return gaussian_loss(sizes, outputs, target, bounds, gradient);
}

// The random numbers of one step of one path.
struct Noise {
    const unsigned *key;
    unsigned path, step;

    DEVICE Bits bits(unsigned round) const { return philox(key, {step, path, round, 1}); }
};

DEVICE double uniform(unsigned bits) { return (bits + 0.5) / 4294967296.0; }

DEVICE double draw_gamma(double shape, Noise noise) {
    const double base = (shape < 1.0 ? shape + 1.0 : shape) - 1.0 / 3;
    for (unsigned attempt = 0; attempt < ATTEMPTS; attempt++) {
        const Bits bits = noise.bits(1 + attempt);
        const double normal = sqrt(-2.0 * log(uniform(bits.a))) * cospi(2.0 * uniform(bits.b));
        const double root = 1.0 + normal / sqrt(9.0 * base), cube = root * root * root;
        if (cube > 0.0 && log(uniform(bits.c)) < 0.5 * normal * normal + base * (1.0 - cube + log(cube))) {
            return base * cube * (shape < 1.0 ? exp(log(uniform(bits.d)) / shape) : 1.0);
        }
    }
    return shape;
}

DEVICE double draw_poisson(double rate, Noise noise) {
    if (rate < REJECTION_FROM) {
        double left = uniform(noise.bits(0).c), mass = exp(-rate), count = 0.0;
        while (left > mass && mass > 0.0) {
            left -= mass;
            count += 1.0;
            mass *= rate / count;
        }
        return count;
    }
    const double width = 0.931 + 2.53 * sqrt(rate), bend = 0.02483 * width - 0.059, height = 1.1239 + 1.1328 / (width - 3.4);
    for (unsigned attempt = 0; attempt < ATTEMPTS; attempt++) {
        const Bits bits = noise.bits(1 + ATTEMPTS + attempt);
        const double offset = uniform(bits.a) - 0.5, to_edge = 0.5 - fabs(offset), test = uniform(bits.b);
        const double count = floor((2.0 * bend / to_edge + width) * offset + rate + 0.43);
        if (to_edge >= 0.07 && test <= 0.9277 - 3.6224 / (width - 2.0)) return count;
        if (count >= 0.0 &&
            log(test * height / (bend / (to_edge * to_edge) + width)) <= count * log(rate) - rate - lgamma(count + 1.0)) {
            return count;
        }
    }
    return round(rate);
}

DEVICE float draw(const Sizes &sizes, int likelihood, Outputs outputs, float scale, Noise noise) {
    if (likelihood == NEGATIVE_BINOMIAL) {
        const Counts counts(sizes, outputs, scale);
        return draw_poisson(counts.mean / counts.shape * draw_gamma(counts.shape, noise), noise) / scale;
    }
    const Bits bits = noise.bits(0);
    float square_radius = -2.0f * logf(uniform(bits.a));
    if (likelihood == STUDENT_T) {
        const float df = softplus(outputs.third) + sizes.min_df;
        square_radius = df * expm1f(square_radius / df);
    }
    return outputs.first + (softplus(outputs.second) + sizes.min_sigma) * sqrtf(square_radius) * cospif(2.0f * float(uniform(bits.b)));
}
