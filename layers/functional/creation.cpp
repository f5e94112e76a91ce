// Counting and random numbers, made on the device so that a graph can replay them.
#include <ringlet/layers/functional.hpp>

#include <numbers>

#include <ringlet/core/backend.hpp>
#include <ringlet/core/batch_scope.hpp>
#include <ringlet/core/error.hpp>
#include <ringlet/core/map.hpp>
#include <ringlet/core/random.hpp>

namespace ringlet {
namespace {

constexpr int kFloatBits = 24;

// Uniform in [0, 1), or undefined where the rows belong to no samples.
Tensor drawn_by_sample(const Shape& shape) {
  const auto [keys, number] = BatchScope::draw();
  if (!keys.defined() || shape.rank() == 0) return {};
  const int64_t samples = keys.count();
  if (samples == 0 || shape[0] % samples != 0) return shape[0] == 0 ? zeros(shape) : Tensor();
  const Tensor salted = mapped("rand", DType::i32, Formula::draw, reshape(keys, {samples, 1}), number);
  const Tensor bits =
      mapped("rand", DType::f32, Formula::draw, salted, arange(shape.count() / samples), 32 - kFloatBits);
  return reshape(bits / float{1 << kFloatBits}, shape);
}

}  // namespace

Tensor arange(int64_t start, int64_t end, int64_t step) {
  if (step == 0 || (end - start) * step < 0)
    fail("arange: steps of {} do not lead from {} to {}", step, start, end);
  const int64_t count = (end - start + step - (step > 0 ? 1 : -1)) / step;
  Tensor y = Tensor::empty({count}, DType::i32);
  backend().map({.on_integers = true,
                 .rank = 1,
                 .sizes = {count, 1},
                 .arrays = {{.data = y.raw_data(), .dtype = DType::i32, .strides = {1}},
                            {.number = static_cast<double>(start), .strides = {step}}}});
  return y;
}

Tensor rand(const Shape& shape) {
  if (Tensor drawn = drawn_by_sample(shape); drawn.defined()) return drawn;
  std::vector<float> values(shape.count());
  for (float& value : values)
    value = static_cast<float>(default_random().below(1 << kFloatBits)) / (1 << kFloatBits);
  return Tensor::from(values, shape);
}

// Box and Muller's transform.
Tensor randn(const Shape& shape) {
  const Tensor radius = drawn_by_sample(shape), angle = drawn_by_sample(shape);
  if (!radius.defined()) return default_random().normal_tensor(shape);
  return sqrt(-2 * log(1 - radius)) * cos(2 * std::numbers::pi * angle);
}

}  // namespace ringlet
