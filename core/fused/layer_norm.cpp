// Layer normalization.
#include <ringlet/core/ops/common.hpp>

namespace ringlet {

Tensor layer_norm(const Tensor& input, const Tensor& scale, const Tensor& shift, float epsilon) {
  const int rank = input.shape().rank();
  if (rank < 1 || input.size(-1) == 0 || scale.shape() != Shape{input.size(-1)} ||
      shift.shape() != scale.shape()) {
    fail("layer_norm: input {} does not fit weight {} and bias {}", input.shape().str(), scale.shape().str(),
         shift.shape().str());
  }
  if (rank == 4)
    return reshape(layer_norm(reshape(input, {-1, input.size(-1)}), scale, shift, epsilon), input.shape());
  const Tensor x = contiguous(input), weight = contiguous(scale), bias = contiguous(shift);
  const int width = static_cast<int>(x.size(-1));
  const int64_t rows = x.count() / width;

  const Span span("layer_norm");
  const auto arguments = [=, statistics = Tensor::empty({2, rows})] {
    return LayerNormArgs{rows,        width,   x.data(),          weight.data(),
                         bias.data(), epsilon, statistics.data(), statistics.data() + rows};
  };
  Tensor y = Tensor::empty(x.shape());
  backend().layer_norm(arguments(), y.data());

  record("layer_norm", y, {x, weight, bias}, [=](const Tensor& dy) {
    const auto gradient_for = [](const Tensor& input) {
      return wants_gradient(input) ? Tensor::empty(input.shape()) : Tensor();
    };
    const Tensor dx = gradient_for(x), dweight = gradient_for(weight), dbias = gradient_for(bias);
    backend().layer_norm_backward(arguments(), dy.data(), dx.data(), dweight.data(), dbias.data());
    add_gradient(x, dx);
    add_gradient(weight, dweight);
    add_gradient(bias, dbias);
  });
  return y;
}

}  // namespace ringlet
