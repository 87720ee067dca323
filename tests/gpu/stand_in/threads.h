#pragma once
#include <string>

#include "device.h"

namespace stand_in {
// One at a time.
void run_grid(const Kernel &kernel, void **arguments, Index grid, Index block, size_t shared_bytes);
// Ends the program, for what a GPU might let pass or hang on.
[[noreturn]] void misuse(const std::string &what);
} // namespace stand_in
