// The standard layers, with PyTorch's tensor names and first weights.
#pragma once

#include <ringlet/layers/functional.hpp>
#include <ringlet/layers/module.hpp>

namespace ringlet {

enum class Bias : bool { no, yes };

struct Linear : Module {
  Linear(int64_t inputs, int64_t outputs, Bias with_bias = Bias::yes);
  Tensor forward(const Tensor& x) override { return linear(x, weight, bias); }
  Tensor operator()(const Tensor& x, Activation fused = Activation::none) const {
    return linear(x, weight, bias, fused);
  }

  Tensor weight, bias;
};

// What the convolutions share.
struct Convolution : Module {
  Tensor weight, bias;
  ConvOptions options;

 protected:
  Convolution(const char* name, int64_t in_channels, int64_t out_channels, Dims kernel, ConvOptions geometry,
              Bias with_bias, bool transposed = false);
};

struct Conv1d : Convolution {
  Conv1d(int64_t in_channels, int64_t out_channels, int64_t kernel, ConvOptions geometry = {},
         Bias with_bias = Bias::yes)
      : Convolution("Conv1d", in_channels, out_channels, kernel, geometry, with_bias) {}
  Tensor forward(const Tensor& x) override { return conv1d(x, weight, bias, options); }
};

struct Conv2d : Convolution {
  Conv2d(int64_t in_channels, int64_t out_channels, Pair kernel, ConvOptions geometry = {},
         Bias with_bias = Bias::yes)
      : Convolution("Conv2d", in_channels, out_channels, {kernel.height, kernel.width}, geometry, with_bias) {
  }
  Tensor forward(const Tensor& x) override { return conv2d(x, weight, bias, options); }
  Tensor operator()(const Tensor& x, Activation fused = Activation::none) const {
    return conv2d(x, weight, bias, options, fused);
  }
};

struct ConvTranspose2d : Convolution {
  ConvTranspose2d(int64_t in_channels, int64_t out_channels, Pair kernel, ConvOptions geometry = {},
                  Bias with_bias = Bias::yes, Pair extra = 0)
      : Convolution("ConvTranspose2d", in_channels, out_channels, {kernel.height, kernel.width}, geometry,
                    with_bias, true),
        output_padding(extra) {}
  Tensor forward(const Tensor& x) override {
    return conv_transpose2d(x, weight, bias, options, output_padding);
  }

  Pair output_padding;
};

class BatchNorm2d : public Module {
 public:
  explicit BatchNorm2d(int64_t channels, float variance_epsilon = 1e-5F, float running_momentum = 0.1F);
  Tensor forward(const Tensor& x) override { return (*this)(x); }
  // activation(normalized + residual)
  Tensor operator()(const Tensor& x, Activation fused = Activation::none, const Tensor& residual = {}) const;
  void synchronize_batch_norm(ProcessGroup* group) override { group_ = group; }
  bool uses_batch_statistics() const override { return true; }

  Tensor weight, bias;
  RunningStatistics running;
  float epsilon, momentum;

 private:
  ProcessGroup* group_ = nullptr;
};

// One layer serves every number of dimensions.
using BatchNorm1d = BatchNorm2d;

struct SyncBatchNorm : BatchNorm2d {
  SyncBatchNorm(int64_t channels, ProcessGroup& group) : BatchNorm2d(channels) {
    BatchNorm2d::synchronize_batch_norm(&group);
  }
};

struct LayerNorm : Module {
  explicit LayerNorm(int64_t width, float variance_epsilon = 1e-5F);
  Tensor forward(const Tensor& x) override { return layer_norm(x, weight, bias, epsilon); }

  Tensor weight, bias;
  float epsilon;
};

struct RMSNorm : Module {
  explicit RMSNorm(int64_t width, float square_epsilon = kFloatEpsilon)
      : weight(add_parameter("weight", ones({width}))), epsilon(square_epsilon) {}
  Tensor forward(const Tensor& x) override { return rms_norm(x, weight, epsilon); }

  Tensor weight;
  float epsilon;
};

struct GroupNorm : Module {
  GroupNorm(int64_t group_count, int64_t channels, float variance_epsilon = 1e-5F);
  Tensor forward(const Tensor& x) override { return group_norm(x, groups, weight, bias, epsilon); }

  Tensor weight, bias;
  int64_t groups;
  float epsilon;
};

struct Embedding : Module {
  Embedding(int64_t entries, int64_t width);
  Tensor forward(const Tensor& ids) override { return embedding(weight, ids); }

  Tensor weight;
};

struct Dropout : Module {
  explicit Dropout(float drop_probability = 0.5F) : probability(drop_probability) {}
  Tensor forward(const Tensor& x) override { return (*this)(x); }
  Tensor operator()(const Tensor& x, const Tensor& residual = {}) const {
    return dropout(x, training() ? probability : 0, residual);
  }

  float probability;
};

// A function as a layer, for a Sequential.
template <Tensor (*kFunction)(const Tensor&)>
struct Elementwise : Module {
  Tensor forward(const Tensor& x) override { return kFunction(x); }
};
using ReLU = Elementwise<relu>;
using GELU = Elementwise<gelu>;
using SiLU = Elementwise<silu>;
using Sigmoid = Elementwise<sigmoid>;
using Tanh = Elementwise<tanh>;
using Hardswish = Elementwise<hardswish>;
using Hardsigmoid = Elementwise<hardsigmoid>;

// The same for a function with options.
template <class Options, auto kFunction>
struct WithOptions : Module {
  explicit WithOptions(Options chosen) : options(chosen) {}
  Tensor forward(const Tensor& x) override { return kFunction(x, options); }

  Options options;
};
struct LeakyReLU : WithOptions<float, leaky_relu> {
  explicit LeakyReLU(float slope = 0.01F) : WithOptions(slope) {}
};
struct MaxPool2d : WithOptions<PoolOptions, max_pool2d> {
  explicit MaxPool2d(PoolOptions geometry = {}) : WithOptions(geometry) {}
};
using AvgPool2d = WithOptions<PoolOptions, avg_pool2d>;
using AdaptiveAvgPool2d = WithOptions<Pair, adaptive_avg_pool2d>;
using Upsample = WithOptions<InterpolateOptions, interpolate>;

struct Flatten : Module {
  Tensor forward(const Tensor& x) override { return flatten(x); }
};

// Runs its children in order. They are named "0", "1", and so on.
class Sequential : public Module {
 public:
  template <class Child, class... Args>
  Child& append(Args&&... args) {
    Child& child = add<Child>(std::to_string(steps_.size()), std::forward<Args>(args)...);
    steps_.push_back(&child);
    return child;
  }
  Tensor forward(const Tensor& x) override;

 private:
  std::vector<Module*> steps_;
};

// Modules of one kind, named "0", "1", and so on. A loop over it gives a pointer to each.
template <class Child>
class ModuleList : public Module {
 public:
  ModuleList() = default;
  // `count` children, each made from `args`.
  template <class... Args>
  explicit ModuleList(int64_t count, const Args&... args) {
    for (int64_t i = 0; i < count; ++i) append(args...);
  }
  template <class... Args>
  Child& append(Args&&... args) {
    return *items_.emplace_back(&add<Child>(std::to_string(items_.size()), std::forward<Args>(args)...));
  }

  Child& operator[](size_t index) const { return *items_.at(index); }
  size_t size() const { return items_.size(); }
  auto begin() const { return items_.begin(); }
  auto end() const { return items_.end(); }

 private:
  std::vector<Child*> items_;
};

}  // namespace ringlet
