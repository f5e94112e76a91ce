// The standard layers, with PyTorch's tensor names and first weights.
#pragma once

#include <ringlet/core/ops.hpp>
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

struct Conv2d : Module {
  Conv2d(int64_t in_channels, int64_t out_channels, int64_t kernel, ConvOptions geometry = {},
         Bias with_bias = Bias::yes);
  Tensor forward(const Tensor& x) override { return conv2d(x, weight, bias, options); }
  Tensor operator()(const Tensor& x, Activation fused = Activation::none) const {
    return conv2d(x, weight, bias, options, fused);
  }

  Tensor weight, bias;
  ConvOptions options;
};

class BatchNorm2d : public Module {
 public:
  explicit BatchNorm2d(int64_t channels);
  Tensor forward(const Tensor& x) override { return (*this)(x); }
  // activation(normalized + residual)
  Tensor operator()(const Tensor& x, Activation fused = Activation::none, const Tensor& residual = {}) const;
  void synchronize_batch_norm(ProcessGroup* group) override { group_ = group; }
  bool uses_batch_statistics() const override { return true; }

  Tensor weight, bias;
  RunningStatistics running;

 private:
  ProcessGroup* group_ = nullptr;
};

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

struct ReLU : Module {
  Tensor forward(const Tensor& x) override { return relu(x); }
};

struct MaxPool2d : Module {
  explicit MaxPool2d(PoolOptions geometry = {}) : options(geometry) {}
  Tensor forward(const Tensor& x) override { return max_pool2d(x, options); }

  PoolOptions options;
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

}  // namespace ringlet
