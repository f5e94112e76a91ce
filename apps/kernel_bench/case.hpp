// What is benchmarked: an op at one shape.
#pragma once

#include <array>
#include <string>
#include <vector>

#include <ringlet/core/kernel_args.hpp>

namespace ringlet::bench {

// `gemm_bf16` is the product of operands that are BF16 in memory already.
enum class Op { gemm, gemm_bf16, conv_forward, conv_backward_data, conv_backward_weight, cross_entropy };

inline constexpr std::array kOpNames = {
    "gemm", "gemm_bf16", "conv_forward", "conv_backward_data", "conv_backward_weight", "cross_entropy"};
inline constexpr std::array kPrecisionNames = {"fp32", "tf32", "bf16"};

inline std::string name_of(Op op) { return kOpNames.at(static_cast<size_t>(op)); }
inline std::string name_of(Precision precision) { return kPrecisionNames.at(static_cast<size_t>(precision)); }

struct Case {
  Op op = Op::gemm;
  std::string shape;   // as the user writes it
  std::string source;  // the recipe that it comes from, if any
  // Only the sizes, and only those of `op`.
  Gemm product;
  ConvShape conv;
  int64_t rows = 0, classes = 0;
  // Forward passes add a bias and a ReLU, a product an addend too, and cross-entropy works in place.
  bool fused = false;
  // Every array starts 4 bytes past an aligned address.
  bool unaligned = false;

  bool is_product() const { return op == Op::gemm || op == Op::gemm_bf16; }

  // The number of floats in the first operand, the second and the result. Cross-entropy's second operand is
  // its targets, and its result is the gradient followed by the losses.
  std::array<int64_t, 3> sizes() const;
  // The length of the sum behind each result.
  int64_t terms() const;
  // Two for each multiply-add, but none for a tap on the padding, which a kernel may skip.
  // Cross-entropy counts none.
  double operations() const;
  // The result, and as much of the operands as it depends on, once each.
  double bytes() const;
};

// One case for each op that takes a shape of this form:
//
//   MxNxK[,nn|nt|tn|tt]                            a product, with t for a transposed operand
//   BATCHxHEIGHTxWIDTHxINxOUT[,k3][,s1][,p0][,g1]  a convolution: kernel (or k3x5), stride, padding, groups
//   ROWSxCLASSES                                   cross-entropy
//
// Any may end in ",fused" or ",unaligned". Throws InputError for anything else.
std::vector<Case> parse_shape(const std::string& shape, const std::string& source = "");

// Shapes or names of sets, with spaces between them. The sets are "recipes", "squares", "small" and
// "awkward". The first two hold smaller products on the CPU.
std::vector<Case> parse_shapes(const std::string& shapes, Device device);

}  // namespace ringlet::bench
