#include <ringlet/layers/layers.hpp>

#include <algorithm>

#include <ringlet/core/error.hpp>
#include <ringlet/layers/first_weights.hpp>

namespace ringlet {

Linear::Linear(int64_t inputs, int64_t outputs, Bias with_bias) {
  if (inputs < 1 || outputs < 1) fail("Linear: {} inputs and {} outputs are impossible", inputs, outputs);
  weight = add_parameter("weight", first_weights({outputs, inputs}, inputs));
  if (with_bias == Bias::yes) bias = add_parameter("bias", first_weights({outputs}, inputs));
}

Convolution::Convolution(const char* name, int64_t in_channels, int64_t out_channels, Dims kernel,
                         ConvOptions geometry, Bias with_bias, bool transposed)
    : options(geometry) {
  const int groups = options.groups;
  if (in_channels < 1 || out_channels < 1 || std::ranges::min(kernel) < 1 || groups < 1 ||
      in_channels % groups != 0 || out_channels % groups != 0) {
    fail("{}: {} to {} channels with kernel {} and groups = {} is impossible", name, in_channels,
         out_channels, kernel.str(), groups);
  }
  kernel.insert(0, (transposed ? out_channels : in_channels) / groups);
  const int64_t fan_in = Shape(kernel).count();
  kernel.insert(0, transposed ? in_channels : out_channels);
  weight = add_parameter("weight", first_weights(Shape(kernel), fan_in));
  if (with_bias == Bias::yes) bias = add_parameter("bias", first_weights({out_channels}, fan_in));
}

BatchNorm2d::BatchNorm2d(int64_t channels, float variance_epsilon, float running_momentum)
    : weight(add_parameter("weight", Tensor::full({channels}, 1))),
      bias(add_parameter("bias", Tensor::zeros({channels}))),
      running{add_buffer("running_mean", Tensor::zeros({channels})),
              add_buffer("running_var", Tensor::full({channels}, 1)),
              add_buffer("num_batches_tracked", Tensor::from<int64_t>({0}, {}))},
      epsilon(variance_epsilon),
      momentum(running_momentum) {}

Tensor BatchNorm2d::operator()(const Tensor& x, Activation fused, const Tensor& residual) const {
  return batch_norm(x, weight, bias, running, {training(), group_, momentum, epsilon}, fused, residual);
}

LayerNorm::LayerNorm(int64_t width, float variance_epsilon)
    : weight(add_parameter("weight", Tensor::full({width}, 1))),
      bias(add_parameter("bias", Tensor::zeros({width}))),
      epsilon(variance_epsilon) {}

GroupNorm::GroupNorm(int64_t group_count, int64_t channels, float variance_epsilon)
    : weight(add_parameter("weight", ones({channels}))),
      bias(add_parameter("bias", zeros({channels}))),
      groups(group_count),
      epsilon(variance_epsilon) {
  if (groups < 1 || channels % groups != 0)
    fail("GroupNorm: {} channels do not make {} groups", channels, groups);
}

Embedding::Embedding(int64_t entries, int64_t width) {
  const auto draw = [&](Random& random) { return random.normal_tensor({entries, width}); };
  weight = add_parameter("weight", drawn_alike_on_all_ranks(draw));
}

Tensor Sequential::forward(const Tensor& x) {
  Tensor y = x;
  for (Module* step : steps_) y = step->forward(y);
  return y;
}

}  // namespace ringlet
