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
  const int64_t samples = x.size(0), channels = x.size(1), places = row_size(x) / channels;
  const auto by_channel = [&](const Tensor& each, float absent) {
    return each.defined() ? Operand(reshape(each, {channels, 1})) : Operand(absent);
  };
  // From each channel's sum to the mean of its group, again for each channel.
  const auto group_means = [&](const Tensor& sums) {
    const Tensor grouped = reshape(sums, {samples, groups, channels / groups});
    return reshape(expand(mean(grouped, 2, true) / static_cast<float>(places), grouped.shape()),
                   sums.shape());
  };
  const Tensor rows = reshape(x, {samples, channels, places});
  const Tensor centred = rows - group_means(sum(rows, 2, true));
  const Tensor scale = rsqrt(group_means(sum_of_squares(centred, 2, true)) + epsilon) * by_channel(weight, 1);
  return reshape(multiply_add(centred, scale, by_channel(bias, 0)), x.shape());
}

}  // namespace ringlet
