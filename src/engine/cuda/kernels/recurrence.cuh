// One layer's recurrence over all its steps, which is one launch each way. Matrix products do the rest.
#pragma once
#include "common.cuh"

struct Recurrence {
    // [H, 4H]: from the previous state to the gates.
    Array<const float> weights;
    // [T, B, depth]. Forward writes each step's previous state to the first H columns.
    Array<float> x;
    // [T, B, 4H]. Forward takes what the inputs add, and leaves the activated gates. Backward turns
    // those into the gradient of their sums.
    Array<float> gates;
    // [T, B, H].
    Array<float> cells;
    // [T, B, above_depth]: the x of the layer above, or the head's input. Forward writes a one to
    // column H, and the masked states from column above_states on.
    Array<float> above;
    // [2, B, H]: the state and the cell after the last step.
    Array<float> last;
    // [T, B, H]: the dropout factors of the states on their way up, or null.
    Array<const float> mask;
    // [T, B, H]: the gradient of the masked states. Steps before first_scored have none.
    Array<const float> d_above;
    int rows, hidden, steps, depth, above_depth, above_states, first_scored;
    // Backward leaves the steps before this one as they are.
    int burn_in;
};
