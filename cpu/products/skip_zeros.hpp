// A product with a matrix that has large blank areas, as a batch of digits or of one-hot rows has.
#pragma once

#include <ringlet/core/kernel_args.hpp>
#include <ringlet/cpu/context.hpp>

namespace ringlet::cpu {

// Computes the product if that saves a third or more of the work. If not, it only returns false.
bool gemm_by_skipping_zeros(const Context& context, const Gemm& args);

}  // namespace ringlet::cpu
