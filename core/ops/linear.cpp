// Products with a weight matrix, with the bias and activation fused in.
#include <ringlet/core/ops/common.hpp>

namespace ringlet {
namespace {

enum class WeightOrder { out_by_in, in_by_out };

Tensor product(const char* op, const Tensor& input, const Tensor& matrix, WeightOrder order,
               const Tensor& shift, Activation activation) {
  const bool out_by_in = order == WeightOrder::out_by_in;
  const int rank = input.shape().rank();
  if (rank < 1 || matrix.shape().rank() != 2 || matrix.count() == 0 ||
      input.size(-1) != matrix.size(out_by_in ? 1 : 0)) {
    fail("{}: input {} does not fit weight {}", op, input.shape().str(), matrix.shape().str());
  }
  if (rank == 4) {  // whose default layout would tear the rows apart
    const Tensor y = product(op, reshape(input, {-1, input.size(-1)}), matrix, order, shift, activation);
    return reshape(y, input.shape().with(-1, y.size(1)));
  }
  if (!matrix.is_contiguous() && lies_in({1, 0}, matrix)) {
    const WeightOrder other = out_by_in ? WeightOrder::in_by_out : WeightOrder::out_by_in;
    return product(op, input, permute(matrix, {1, 0}), other, shift, activation);
  }
  const Tensor x = contiguous(input), weight = contiguous(matrix), bias = contiguous(shift);
  const int64_t in = x.size(-1);
  const int64_t out = weight.size(out_by_in ? 0 : 1);
  const int64_t rows = x.count() / in;
  check_fits(op, "bias", bias, {out}, weight);

  // ReLU's backward pass needs only its output. The other activations fuse only without a backward pass.
  const bool relu = activation == Activation::relu;
  const bool fuses = relu || activation == Activation::none ||
                     (activation != Activation::gelu && !needs_backward({x, weight, bias}));
  if (!fuses) {
    return activate(product(op, x, weight, order, bias, Activation::none), activation);
  }

  const Span span(op);
  span.count(out * (in + int{bias.defined()} + int{relu}));
  Tensor y = Tensor::empty(x.shape().with(-1, out));
  backend().gemm({.m = rows,
                  .n = out,
                  .k = in,
                  .a = x.data(),
                  .b = weight.data(),
                  .transpose_b = out_by_in,
                  .c = y.data(),
                  .bias = bias.data(),
                  .activation = activation});

  record(op, y, {x, weight, bias}, [=, relu_output = relu ? y.detach() : Tensor()](const Tensor& dy) {
    const Tensor dz = through_bias_and_relu(dy, bias, relu_output, out);
    add_gradient(x, [&](const Tensor& dx) {
      backend().gemm({.m = rows,
                      .n = in,
                      .k = out,
                      .a = dz.data(),
                      .b = weight.data(),
                      .transpose_b = !out_by_in,
                      .c = dx.data()});
    });
    add_gradient(weight, [&](const Tensor& dweight) {
      const Tensor& left = out_by_in ? dz : x;
      const Tensor& right = out_by_in ? x : dz;
      backend().gemm({.m = weight.size(0),
                      .n = weight.size(1),
                      .k = rows,
                      .a = left.data(),
                      .transpose_a = true,
                      .b = right.data(),
                      .c = dweight.data()});
    });
  });
  return y;
}

}  // namespace

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias, Activation activation) {
  return product("linear", x, weight, WeightOrder::out_by_in, bias, activation);
}

Tensor matmul(const Tensor& x, const Tensor& weight, const Tensor& bias, Activation activation) {
  return product("matmul", x, weight, WeightOrder::in_by_out, bias, activation);
}

}  // namespace ringlet
