// Convolution, with the bias and ReLU fused in.
#include <ringlet/core/ops/common.hpp>

namespace ringlet {

Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvOptions& options,
              Activation activation) {
  const bool relu = activation == Activation::relu;
  if (!relu && activation != Activation::none) return activate(conv2d(x, weight, bias, options), activation);

  const auto [stride, padding, groups] = options;
  if (x.shape().rank() != 4 || weight.shape().rank() != 4 || weight.count() == 0 || groups < 1 ||
      x.size(1) != weight.size(1) * groups || weight.size(0) % groups != 0) {
    fail("conv2d: input {} does not fit weight {} with groups = {}", x.shape().str(), weight.shape().str(),
         groups);
  }
  check_fits("conv2d", "bias", bias, {weight.size(0)}, weight);
  const ConvShape shape{window_over("conv2d", x, weight.size(2), weight.size(3), stride, padding),
                        static_cast<int>(x.size(1)), static_cast<int>(weight.size(0)), groups};

  const char* op = groups > 1 ? "conv2d (grouped)" : "conv2d";
  const Span span(op);
  Tensor y = Tensor::empty({shape.batch, shape.out_channels, shape.out_h, shape.out_w});
  span.count(row_size(y) * (row_size(weight) + int{relu}));
  backend().conv(shape, x.data(), weight.data(), bias.data(), activation, y.data());

  record(op, y, {x, weight, bias}, [=, relu_output = relu ? y.detach() : Tensor()](const Tensor& dy) {
    const Tensor dz = through_bias_and_relu(dy, bias, relu_output, shape.out_channels);
    add_gradient(weight, [&](const Tensor& dweight) {
      backend().conv_backward_weight(shape, x.data(), dz.data(), dweight.data());
    });
    add_gradient(x, [&](const Tensor& dx) {
      backend().conv_backward_data(shape, dz.data(), weight.data(), dx.data());
    });
  });
  return y;
}

}  // namespace ringlet
