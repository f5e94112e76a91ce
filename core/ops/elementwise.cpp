// Arithmetic, activations, and sums over all elements.
#include <ringlet/core/ops/common.hpp>

namespace ringlet {
namespace {

Tensor combine(const char* op, Arithmetic arithmetic, const Tensor& a, const Tensor& b) {
  if (a.shape() != b.shape()) fail("{}: shapes {} and {} differ", op, a.shape().str(), b.shape().str());
  const Span span(op);
  Tensor y = Tensor::empty(a.shape());
  backend().arithmetic(arithmetic, a.data(), b.data(), y.data(), y.count());
  return y;
}

Tensor scaled_sum(const char* op, const Tensor& x, float scale) {
  const Span span(op);
  Tensor y = Tensor::empty({});
  backend().sum(x.data(), x.count(), scale, y.data());
  record(op, y, {x}, [x, scale](const Tensor& dy) {
    add_gradient(
        x, [&](const Tensor& dx) { backend().scale_by(nullptr, dy.data(), scale, dx.data(), dx.count()); });
  });
  return y;
}

}  // namespace

Tensor operator+(const Tensor& left, const Tensor& right) {
  const auto [a, b] = on_one_weight(left, right);
  Tensor y = combine("add", Arithmetic::add, a, b);
  record("add", y, {a, b}, [a = a, b = b](const Tensor& dy) {
    add_gradient(a, dy);
    add_gradient(b, dy);
  });
  return y;
}

Tensor operator-(const Tensor& left, const Tensor& right) {
  const auto [a, b] = on_one_weight(left, right);
  Tensor y = combine("subtract", Arithmetic::subtract, a, b);
  record("subtract", y, {a, b}, [a = a, b = b](const Tensor& dy) {
    add_gradient(a, dy);
    if (wants_gradient(b)) add_gradient(b, -dy);
  });
  return y;
}

Tensor operator*(const Tensor& a, const Tensor& b) {
  Tensor y = combine("multiply", Arithmetic::multiply, a, b);
  record("multiply", y, {a, b}, [a, b](const Tensor& dy) {
    if (wants_gradient(a)) add_gradient(a, dy * b);
    if (wants_gradient(b)) add_gradient(b, dy * a);
  });
  return y;
}

Tensor operator/(const Tensor& a, const Tensor& b) {
  Tensor y = combine("divide", Arithmetic::divide, a, b);
  record("divide", y, {a, b}, [a, b, quotient = y.detach()](const Tensor& dy) {
    const Tensor da = dy / b;
    add_gradient(a, da);
    if (wants_gradient(b)) add_gradient(b, -(da * quotient));
  });
  return y;
}

Tensor affine(const Tensor& x, float scale, float shift) {
  const Span span("affine");
  Tensor y = Tensor::empty(x.shape());
  backend().affine(x.data(), scale, shift, y.data(), y.count());
  record("affine", y, {x}, [x, scale](const Tensor& dy) { add_gradient(x, scale == 1 ? dy : dy * scale); });
  return y;
}

Tensor activate(const Tensor& x, Activation activation) {
  if (activation == Activation::none) return x;
  constexpr const char* kNames[] = {"", "relu", "gelu", "gelu_tanh", "sigmoid"};
  const char* op = kNames[static_cast<int>(activation)];
  const Span span(op);
  if (activation == Activation::relu) span.count(row_size(x));
  Tensor y = Tensor::empty(x.shape());
  backend().activate(activation, x.data(), y.data(), y.count());

  const Tensor saved = activation == Activation::relu || activation == Activation::sigmoid ? y.detach() : x;
  record(op, y, {x}, [x, saved, activation](const Tensor& dy) {
    const Tensor dx = reuse_or_allocate(dy);
    backend().activate_backward(activation, saved.data(), dy.data(), dx.data(), dx.count());
    add_gradient(x, dx);
  });
  return y;
}

Tensor sum(const Tensor& x) { return scaled_sum("sum", x, 1); }

// The mean of nothing is 0 here, so that an empty rank's loss stays finite.
Tensor mean(const Tensor& x) {
  return scaled_sum("mean", x, x.count() > 0 ? 1 / static_cast<float>(x.count()) : 0);
}

}  // namespace ringlet
