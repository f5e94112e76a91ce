// The normalizations that need no kernel of their own.
#include <ringlet/layers/functional.hpp>

#include <ringlet/core/ops/common.hpp>

namespace ringlet {

// The floor comes before the root, whose slope at 0 is infinite.
Tensor normalize(const Tensor& x, int64_t dim, float epsilon) {
  return x *
         rsqrt(clamp_min(sum_of_squares(x, x.shape().place_of(dim, "normalize"), true), epsilon * epsilon));
}

Tensor rms_norm(const Tensor& x, const Tensor& weight, float epsilon) {
  const int64_t width = x.size(x.shape().place_of(-1, "rms_norm"));
  check_fits("rms_norm", "weight", weight, {width}, x);
  const Tensor y = x * rsqrt(affine(sum_of_squares(x, -1, true), 1 / static_cast<float>(width), epsilon));
  return weight.defined() ? y * weight : y;
}

// Within one sample and channel, the result is x · scale + shift. So all but a few passes are over small
// tensors.
Tensor group_norm(const Tensor& x, int64_t groups, const Tensor& weight, const Tensor& bias, float epsilon) {
  if (x.shape().rank() < 2 || groups < 1 || x.size(1) % groups != 0 || row_size(x) == 0) {
    fail("group_norm: the channels of {} do not make {} groups", x.shape().str(), groups);
  }
  check_fits("group_norm", "weight", weight, {x.size(1)}, x);
  check_fits("group_norm", "bias", bias, {x.size(1)}, x);
  const Shape by_group = {x.size(0), groups, x.size(1) / groups, row_size(x) / x.size(1)};
  const auto by_channel = [&](const Tensor& each, float absent) {
    return each.defined() ? Operand(reshape(each, {groups, -1, 1})) : Operand(absent);
  };
  // A statistic is spread over its channels first, which makes them one long row in a picture's memory.
  const Tensor grouped = reshape(x, by_group), spread = ones({by_group[2], 1});
  const Tensor centred = grouped - mean(grouped, {2, 3}, true) * spread;
  const float share = static_cast<float>(groups) / static_cast<float>(row_size(x));
  const Tensor scale =
      rsqrt(affine(sum_of_squares(centred, {2, 3}, true) * spread, share, epsilon)) * by_channel(weight, 1);
  return reshape(multiply_add(centred, scale, by_channel(bias, 0)), x.shape());
}

}  // namespace ringlet
