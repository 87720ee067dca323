#pragma once
#include "device.h"

namespace stand_in {
// One at a time.
void run_grid(const Kernel &kernel, void **arguments, Index grid, Index block, size_t shared_bytes);
} // namespace stand_in
