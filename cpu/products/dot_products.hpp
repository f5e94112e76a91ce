// a · bᵀ when one of the two has few rows: a Linear layer's forward pass with a small batch or few outputs.
#pragma once

#include <ringlet/core/kernel_args.hpp>
#include <ringlet/cpu/context.hpp>

namespace ringlet::cpu {

// Needs `transpose_b` without `transpose_a`, and k > 0.
void gemm_by_dot_products(const Context& context, const Gemm& args);

}  // namespace ringlet::cpu
