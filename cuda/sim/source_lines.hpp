// Where in a kernel's source something happened. Kernels are compiled with -g1, which keeps their lines.
#pragma once

#include <string>

namespace ringlet::sim {

// Both give the innermost call first, as in " (rung.cuh:25 from naive.cu:15)", with the space before it.
// They are empty for a stripped program.

// Of the call that returns to `instruction`, and those that it was inlined into.
std::string lines_of(const void* instruction);
// Of the running thread of a kernel.
std::string current_lines();

}  // namespace ringlet::sim
