// Convolution by a 1 × 1 filter. With channels last, the images already are a matrix of pixels by channels,
// so each pass is a linear layer's, and goes to the GEMM ladder as it is.
#include <ringlet/cuda/kernels/ladders.hpp>
#include <ringlet/cuda/kernels/products.hpp>

namespace ringlet::RINGLET_GPU {
namespace {

Gemm as_product(const Conv& args) {
  const int64_t pixels = int64_t{args.batch} * args.in_h * args.in_w;
  const int64_t in = args.in_channels, out = args.out_channels;
  if (args.pass == ConvPass::backward_data) {
    return {.m = pixels, .n = in, .k = out, .a = args.dy, .b = args.weight, .c = args.out};
  }
  if (args.pass == ConvPass::backward_weight) {
    return {.m = out, .n = in, .k = pixels, .a = args.dy, .transpose_a = true, .b = args.x, .c = args.out};
  }
  return {.m = pixels,
          .n = out,
          .k = in,
          .a = args.x,
          .b = args.weight,
          .transpose_b = true,
          .c = args.out,
          .bias = args.bias,
          .activation = args.activation};
}

bool accepts(const Conv& args) { return args.is_pointwise(); }

}  // namespace

Rung<Conv> conv_pointwise() {
  return {.name = "pointwise",
          .run = [](const Context& context, const Conv& args) { gemm(context, as_product(args)); },
          .precision = std::nullopt,
          .accepts = accepts,
          .suits = suits_always};
}

}  // namespace ringlet::RINGLET_GPU
