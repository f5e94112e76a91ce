// Reshaping follows the logical order of elements, so it transposes to and from channels-last.
#include <ringlet/core/ops/common.hpp>

namespace ringlet {
namespace {

Tensor transposed(const Tensor& x, int64_t batch, int64_t rows, int64_t columns) {
  Tensor y = Tensor::empty({batch, columns, rows});
  backend().transpose(x.data(), y.data(), batch, rows, columns);
  return y;
}

}  // namespace

Tensor reshape(const Tensor& x, const Shape& shape) {
  if (shape.count() != x.count()) fail("reshape: {} cannot become {}", x.shape().str(), shape.str());
  if (shape == x.shape()) return x;
  const Span span("reshape");
  Tensor y = x.detach();
  if (x.shape().is_permuted()) y = transposed(y, x.size(0), x.size(2) * x.size(3), x.size(1));
  if (shape.is_permuted()) y = transposed(y, shape[0], shape[1], shape[2] * shape[3]);
  y = y.view(0, shape);
  record("reshape", y, {x}, [x](const Tensor& dy) { add_gradient(x, reshape(dy, x.shape())); });
  return y;
}

Tensor flatten(const Tensor& x) { return reshape(x, {x.size(0), row_size(x)}); }

}  // namespace ringlet
