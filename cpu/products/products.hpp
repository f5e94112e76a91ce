// The CPU's matrix products and convolutions. Each does what the Backend method of the same name promises.
#pragma once

#include <ringlet/core/kernel_args.hpp>
#include <ringlet/cpu/context.hpp>

namespace ringlet::cpu {

void gemm(const Context& context, const Gemm& args);
// The same product, by Eigen.
void vendor_gemm(const Context& context, const Gemm& args);

void conv(const Context& context, const ConvShape& shape, const float* x, const float* weight,
          const float* bias, Activation activation, float* y);
void conv_backward_data(const Context& context, const ConvShape& shape, const float* dy, const float* weight,
                        float* dx);
void conv_backward_weight(const Context& context, const ConvShape& shape, const float* x, const float* dy,
                          float* dweight);

}  // namespace ringlet::cpu
