#include <ringlet/layers/layers.hpp>

#include <cmath>

#include <ringlet/core/error.hpp>
#include <ringlet/core/random.hpp>

namespace ringlet {
namespace {

// A layer starts the same on every rank, also where no DataParallel will copy it, as in a fixed teacher.
template <class Draw>
Tensor drawn_alike_on_all_ranks(const Draw& draw) {
  Random random = default_random();
  const uint64_t lane = random.set_lane(0);
  Tensor weights = draw(random);
  random.set_lane(lane);
  default_random() = random;
  return weights;
}

Tensor first_weights(const Shape& shape, int64_t fan_in) {
  const double bound = 1 / std::sqrt(static_cast<double>(fan_in));
  return drawn_alike_on_all_ranks(
      [&](Random& random) { return random.uniform_tensor(shape, -bound, bound); });
}

}  // namespace

Linear::Linear(int64_t inputs, int64_t outputs, Bias with_bias) {
  if (inputs < 1 || outputs < 1) fail("Linear: {} inputs and {} outputs are impossible", inputs, outputs);
  weight = add_parameter("weight", first_weights({outputs, inputs}, inputs));
  if (with_bias == Bias::yes) bias = add_parameter("bias", first_weights({outputs}, inputs));
}

Conv2d::Conv2d(int64_t in_channels, int64_t out_channels, int64_t kernel, ConvOptions geometry,
               Bias with_bias)
    : options(geometry) {
  const int groups = options.groups;
  if (in_channels < 1 || out_channels < 1 || kernel < 1 || groups < 1 || in_channels % groups != 0 ||
      out_channels % groups != 0) {
    fail("Conv2d: {} to {} channels with kernel {} and groups = {} is impossible", in_channels, out_channels,
         kernel, groups);
  }
  const Shape shape = {out_channels, in_channels / groups, kernel, kernel};
  const int64_t fan_in = shape.count() / out_channels;
  weight = add_parameter("weight", first_weights(shape, fan_in));
  if (with_bias == Bias::yes) bias = add_parameter("bias", first_weights({out_channels}, fan_in));
}

BatchNorm2d::BatchNorm2d(int64_t channels)
    : weight(add_parameter("weight", Tensor::full({channels}, 1))),
      bias(add_parameter("bias", Tensor::zeros({channels}))),
      running{add_buffer("running_mean", Tensor::zeros({channels})),
              add_buffer("running_var", Tensor::full({channels}, 1)),
              add_buffer("num_batches_tracked", Tensor::from<int64_t>({0}, {}))} {}

Tensor BatchNorm2d::operator()(const Tensor& x, Activation fused, const Tensor& residual) const {
  return batch_norm(x, weight, bias, running, {.training = training(), .group = group_}, fused, residual);
}

LayerNorm::LayerNorm(int64_t width, float variance_epsilon)
    : weight(add_parameter("weight", Tensor::full({width}, 1))),
      bias(add_parameter("bias", Tensor::zeros({width}))),
      epsilon(variance_epsilon) {}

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
