// The differentiable operations. Each is defined in ops/, beside its backward pass. All accept zero rows.
//
// A loss is the mean over this rank's rows, as in PyTorch. Given a `global_count`, it is their sum over that.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include <ringlet/core/global_count.hpp>
#include <ringlet/core/options.hpp>
#include <ringlet/core/tensor.hpp>

namespace ringlet {

class ProcessGroup;

// ---- Elementwise, on tensors of one shape
Tensor operator+(const Tensor& left, const Tensor& right);
Tensor operator-(const Tensor& left, const Tensor& right);
Tensor operator*(const Tensor& a, const Tensor& b);
Tensor operator/(const Tensor& a, const Tensor& b);
// x · scale + shift
Tensor affine(const Tensor& x, float scale, float shift);
inline Tensor operator+(const Tensor& x, float number) { return affine(x, 1, number); }
inline Tensor operator+(float number, const Tensor& x) { return x + number; }
inline Tensor operator-(const Tensor& x, float number) { return affine(x, 1, -number); }
inline Tensor operator-(float number, const Tensor& x) { return affine(x, -1, number); }
inline Tensor operator-(const Tensor& x) { return affine(x, -1, 0); }
inline Tensor operator*(const Tensor& x, float number) { return affine(x, number, 0); }
inline Tensor operator*(float number, const Tensor& x) { return x * number; }
inline Tensor operator/(const Tensor& x, float number) { return x * (1 / number); }
Tensor operator/(const Tensor& x, GlobalCount count);

Tensor activate(const Tensor& x, Activation activation);
inline Tensor relu(const Tensor& x) { return activate(x, Activation::relu); }
inline Tensor gelu(const Tensor& x) { return activate(x, Activation::gelu); }
inline Tensor gelu_tanh(const Tensor& x) { return activate(x, Activation::gelu_tanh); }
inline Tensor sigmoid(const Tensor& x) { return activate(x, Activation::sigmoid); }

// ---- Reductions over all elements
Tensor sum(const Tensor& x);
Tensor mean(const Tensor& x);

// ---- Shapes
Tensor reshape(const Tensor& x, const Shape& shape);
// [n, ...] to [n, the rest]
Tensor flatten(const Tensor& x);

// ---- Products
// activation(x · weightᵀ + bias), for x [..., in] of up to three dimensions and weight [out, in].
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              Activation activation = Activation::none);
// The same for weight [in, out], as GPT-2 stores it.
Tensor matmul(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              Activation activation = Activation::none);

struct ConvOptions {
  Pair stride = 1, padding = 0;
  int groups = 1;
  Pair dilation = 1;
};
Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {}, const ConvOptions& options = {},
              Activation activation = Activation::none);
// The transpose of `conv2d`, for weight [in, out / groups, height, width].
Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const ConvOptions& options = {},
                        Pair output_padding = 0);

// ---- Pooling
struct PoolOptions {
  Pair kernel = 2;
  Pair stride = 0;  // 0: the kernel's size
  Pair padding = 0;
};
Tensor max_pool2d(const Tensor& x, const PoolOptions& options = {});
Tensor average_pool2d(const Tensor& x, const PoolOptions& options = {});
// [n, c, h, w] to [n, c]
Tensor global_average_pool(const Tensor& x);

// ---- Normalization
struct RunningStatistics {
  Tensor mean, variance;
  Tensor batches_tracked;  // an i64 scalar
};
struct BatchNormOptions {
  bool training = true;
  ProcessGroup* group = nullptr;  // if set, training uses the statistics of all its ranks' rows
  float momentum = 0.1F, epsilon = 1e-5F;
};
// activation(batch_norm(x) + residual), for x [n, c, h, w] or [n, c].
Tensor batch_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, const RunningStatistics& running,
                  const BatchNormOptions& options = {}, Activation activation = Activation::none,
                  const Tensor& residual = {});
// Over the last dimension.
Tensor layer_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, float epsilon = 1e-5F);

// ---- Dropout
// dropout(x) + residual. The mask follows from the samples of the BatchScope, or else from `default_random`
// and the rank.
Tensor dropout(const Tensor& x, float probability, const Tensor& residual = {});

// ---- Sequences
// The rows of `table` that the i32 `ids` name.
Tensor embedding(const Tensor& table, const Tensor& ids);

// Sequences of tokens that lie end to end, so that there is no padding to compute.
struct Sequences {
  explicit Sequences(const std::vector<int32_t>& lengths);

  Tensor starts;  // i32: each sequence's first token, then `tokens`
  int64_t tokens = 0;
  int longest = 0;
};
// qkv [tokens, 3 · width] to [tokens, width]. Each token attends to its own sequence, up to itself.
Tensor causal_attention(const Tensor& qkv, const Sequences& sequences, int heads,
                        float dropout_probability = 0);

// ---- Losses and scores. Targets are i32 classes, one for each row.
Tensor cross_entropy(const Tensor& logits, const Tensor& targets,
                     std::optional<GlobalCount> global_count = {}, float label_smoothing = 0);
// cross_entropy(linear(x, weight), targets), computed a slice of rows at a time so that the logits never
// exist all at once.
Tensor linear_cross_entropy(const Tensor& x, const Tensor& weight, const Tensor& targets,
                            std::optional<GlobalCount> global_count = {});
// The mean over all elements; `global_count` counts rows.
Tensor mse_loss(const Tensor& prediction, const Tensor& target, std::optional<GlobalCount> global_count = {});
// [2]: how many rows have their target first, and among the first five.
Tensor count_hits(const Tensor& logits, const Tensor& targets);

}  // namespace ringlet
