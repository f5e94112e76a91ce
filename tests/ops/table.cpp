// What the rows share: their variations, and the pieces that several references need.
#include <cmath>
#include <numbers>

#include <ringlet/core/hash.hpp>
#include <ringlet/core/random.hpp>
#include <tests/ops/table.hpp>

namespace ringlet::table {

Array::Array(const Shape& sizes, double value) : shape(sizes), values(sizes.count(), value) {}

Input Input::frozen() const {
  Input input = *this;
  input.trainable = false;
  return input;
}

Row Row::unaligned() const {
  Row row = *this;
  row.name += ", unaligned";
  row.is_unaligned = true;
  return row;
}

Row Row::frozen(int input) const {
  Row row = *this;
  row.name += fmt::format(", input {} frozen", input);
  row.inputs.at(input).trainable = false;
  return row;
}

Row Row::with_nan(int input, int64_t element) const {
  Row row = *this;
  row.name += fmt::format(", NaN in input {} at {}", input, element);
  row.inputs.at(input).nan_at = element;
  row.expects_nan = true;
  row.forward_only = true;
  return row;
}

Row Row::large() const {
  Row row = *this;
  row.is_large = true;
  return row;
}

double apply(Activation activation, double x) {
  switch (activation) {
    case Activation::relu:
      return x < 0 ? 0 : x;
    case Activation::gelu:
      return 0.5 * x * std::erfc(-x / std::numbers::sqrt2);
    case Activation::gelu_tanh:
      return 0.5 * x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
    case Activation::sigmoid:
      return 1 / (1 + std::exp(-x));
    case Activation::none:
      break;
  }
  return x;
}

std::string label(Activation activation) {
  constexpr const char* kLabels[] = {"", " + relu", " + gelu", " + gelu_tanh", " + sigmoid"};
  return kLabels[static_cast<int>(activation)];
}

std::vector<int32_t> integers(int64_t count, int64_t bound) {
  Random random({static_cast<uint64_t>(count), static_cast<uint64_t>(bound)});
  std::vector<int32_t> drawn(count);
  for (int32_t& value : drawn) value = static_cast<int32_t>(random.below(bound));
  return drawn;
}

Tensor tensor_of(const std::vector<int32_t>& integers) {
  return Tensor::from(integers, {static_cast<int64_t>(integers.size())});
}

Mask::Mask(int64_t rows, double chance, uint32_t mask_salt)
    : keys(integers(rows, int64_t{1} << 32)),
      probability(chance),
      salt(mask_salt),
      threshold(static_cast<uint32_t>(std::ldexp(chance, 32))) {}

double Mask::factor(int64_t row, int64_t element) const {
  const uint32_t number = draw(draw(static_cast<uint32_t>(keys[row]), salt), static_cast<uint32_t>(element));
  return number >= threshold ? 1 / (1 - probability) : 0;
}

}  // namespace ringlet::table
