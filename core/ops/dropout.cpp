// Dropout. A mask is never stored: the backward pass draws it again from the same keys.
#include <ringlet/core/ops/common.hpp>

#include <algorithm>

#include <ringlet/core/random.hpp>

namespace ringlet {
namespace {

Tensor row_keys;
uint32_t masks_drawn = 0;

Tensor keys_for(int64_t rows) {
  if (row_keys.defined() && row_keys.count() == rows) return row_keys;
  std::vector<int32_t> keys(rows);
  for (int32_t& key : keys) key = static_cast<int32_t>(default_random().bits());
  return Tensor::from(keys, {rows});
}

}  // namespace

void set_row_keys(const Tensor& keys) {
  if (keys.defined() && keys.dtype() != DType::i32) {
    fail("set_row_keys: keys are i32, not {}", name_of(keys.dtype()));
  }
  row_keys = keys;
  masks_drawn = 0;
}

DrawnMask draw_mask(const char* op, int64_t rows, float probability) {
  if (!(probability >= 0 && probability <= 1)) {
    fail("{}: probability {} is not between 0 and 1", op, probability);
  }
  if (probability == 0) return {};
  const Tensor keys = keys_for(rows);
  return {keys,
          {.keys = reinterpret_cast<const uint32_t*>(keys.data<int32_t>()),
           .salt = masks_drawn++,
           .threshold = static_cast<uint32_t>(std::min(probability * 0x1p32, 0x1p32 - 1)),
           .scale = probability < 1 ? 1 / (1 - probability) : 0}};
}

Tensor dropout(const Tensor& x, float probability, const Tensor& residual) {
  check_fits("dropout", "residual", residual, x.shape(), x);
  if (probability == 0) return residual.defined() ? x + residual : x;
  const int64_t rows = row_count(x);
  const int64_t pixels = x.shape().rank() == 4 ? x.size(2) * x.size(3) : 1;
  const int64_t channels = x.shape().rank() == 4 ? x.size(1) : row_size(x);

  const Span span("dropout");
  const DrawnMask drawn = draw_mask("dropout", rows, probability);
  Tensor y = Tensor::empty(x.shape());
  backend().dropout(drawn.mask, x.data(), residual.data(), y.data(), rows, pixels, channels);
  record("dropout", y, {x, residual}, [=](const Tensor& dy) {
    add_gradient(x, [&](const Tensor& dx) {
      backend().dropout(drawn.mask, dy.data(), nullptr, dx.data(), rows, pixels, channels);
    });
    add_gradient(residual, dy);
  });
  return y;
}

}  // namespace ringlet
