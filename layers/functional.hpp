// The operations that are composed from those of core/ops.hpp, with PyTorch's names and defaults.
#pragma once

#include <optional>
#include <vector>

#include <ringlet/core/ops.hpp>

namespace ringlet {

// ---- New tensors (functional/creation.cpp). None of them waits for the device.
inline Tensor full(const Shape& shape, float value) { return Tensor::full(shape, value); }
inline Tensor zeros(const Shape& shape) { return full(shape, 0); }
inline Tensor ones(const Shape& shape) { return full(shape, 1); }
// Of i32.
Tensor arange(int64_t start, int64_t end, int64_t step = 1);
inline Tensor arange(int64_t end) { return arange(0, end); }
// Where the first dimension can be dealt evenly to the samples of the batch in hand, a sample's numbers
// follow from its key, whichever rank holds it. Otherwise they come from `default_random`.
Tensor rand(const Shape& shape);
Tensor randn(const Shape& shape);

// ---- Shapes (functional/shapes.cpp)
Tensor transpose(const Tensor& x, int64_t first, int64_t second);
Tensor movedim(const Tensor& x, int64_t from, int64_t to);
// Unlike torch.flatten, it starts at 1, and so keeps the batch.
Tensor flatten(const Tensor& x, int64_t start = 1, int64_t end = -1);
Tensor squeeze(const Tensor& x);
Tensor squeeze(const Tensor& x, int64_t dim);
Tensor unsqueeze(const Tensor& x, int64_t dim);
Tensor select(const Tensor& x, int64_t dim, int64_t index);
std::vector<Tensor> split(const Tensor& x, int64_t size, int64_t dim = 0);
std::vector<Tensor> split(const Tensor& x, std::initializer_list<int64_t> sizes, int64_t dim = 0);
std::vector<Tensor> split(const Tensor& x, const std::vector<int64_t>& sizes, int64_t dim = 0);
std::vector<Tensor> chunk(const Tensor& x, int64_t chunks, int64_t dim = 0);
std::vector<Tensor> unbind(const Tensor& x, int64_t dim = 0);
Tensor stack(std::vector<Tensor> parts, int64_t dim = 0);
Tensor roll(const Tensor& x, const Dims& shifts, const Dims& dims);
Tensor repeat_interleave(const Tensor& x, int64_t repeats, int64_t dim);
enum class Padding { constant, reflect, replicate, circular };
// `amounts` are pairs of before and after, from the last dimension on. A negative one cuts off.
Tensor pad(const Tensor& x, const std::vector<int64_t>& amounts, Padding mode = Padding::constant,
           float value = 0);

// ---- Masks and functions (functional/math.cpp)
inline Tensor operator!(const Tensor& mask) { return mask == 0; }
inline Tensor operator~(const Tensor& mask) { return !mask; }
inline Tensor operator&(const Tensor& a, const Tensor& b) { return where(a, b, 0) != 0; }
inline Tensor operator|(const Tensor& a, const Tensor& b) { return where(a, 1, b) != 0; }
// A whole `value` leaves integers as they are.
Tensor masked_fill(const Tensor& x, const Tensor& mask, double value);
Tensor tril(const Tensor& x, int64_t diagonal = 0);
Tensor triu(const Tensor& x, int64_t diagonal = 0);
Tensor clamp(const Tensor& x, double least, double most);
inline Tensor square(const Tensor& x) { return pow(x, 2); }
// For a base above 0.
Tensor pow(const Operand& base, const Tensor& exponent);

// ---- Reductions over `dims`, or with none over all (functional/math.cpp)
inline Tensor amin(const Tensor& x, const Dims& dims = {}, bool keepdim = false) {
  return -amax(-x, dims, keepdim);
}
// It divides by the count less `correction`.
Tensor var(const Tensor& x, const Dims& dims = {}, int correction = 1, bool keepdim = false);
// The first maximum, as i32. Several dimensions count as one, flattened.
Tensor argmax(const Tensor& x, const Dims& dims = {}, bool keepdim = false);
Tensor logsumexp(const Tensor& x, const Dims& dims, bool keepdim = false);
Tensor softmax(const Tensor& x, const Dims& dims);
Tensor log_softmax(const Tensor& x, const Dims& dims);

// ---- Normalization (functional/normalization.cpp). Weights and biases are optional.
// To a Euclidean length of 1.
Tensor normalize(const Tensor& x, int64_t dim = 1, float epsilon = 1e-12F);
inline constexpr float kFloatEpsilon = std::numeric_limits<float>::epsilon();
// Over the last dimension.
Tensor rms_norm(const Tensor& x, const Tensor& weight = {}, float epsilon = kFloatEpsilon);
Tensor group_norm(const Tensor& x, int64_t groups, const Tensor& weight = {}, const Tensor& bias = {},
                  float epsilon = 1e-5F);

// ---- Signals and pictures (functional/spatial.cpp). In one dimension, each option is a single number.
Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              const ConvOptions& options = {});
Tensor conv_transpose1d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                        const ConvOptions& options = {}, int output_padding = 0);
Tensor max_pool1d(const Tensor& x, const PoolOptions& options = {});
Tensor avg_pool1d(const Tensor& x, const PoolOptions& options = {});
inline Tensor avg_pool2d(const Tensor& x, const PoolOptions& options = {}) {
  return average_pool2d(x, options);
}
Tensor adaptive_avg_pool1d(const Tensor& x, int size);
Tensor adaptive_avg_pool2d(const Tensor& x, Pair size);
Tensor adaptive_max_pool2d(const Tensor& x, Pair size);
// [n, c, h, w] to [n, c]
Tensor global_average_pool(const Tensor& x);

enum class Resampling { nearest, bilinear };
struct InterpolateOptions {
  Pair size = 0;  // give this or the next
  double scale_factor = 0;
  Resampling mode = Resampling::nearest;
  bool align_corners = false;
};
Tensor interpolate(const Tensor& x, const InterpolateOptions& options);

// ---- Attention (functional/attention.cpp)
struct AttentionOptions {
  Tensor mask;  // u8: where a query may attend; or f32: added to the scores
  float dropout = 0;
  bool is_causal = false;
  std::optional<float> scale;  // by default 1 / sqrt(size)
};
// On [..., heads, tokens, size], where k and v may have fewer heads. A query that may attend to nothing gives
// 0.
Tensor scaled_dot_product_attention(const Tensor& q, const Tensor& k, const Tensor& v,
                                    const AttentionOptions& options = {});
// On [tokens, heads, size]. Each token attends to its own sequence, up to itself.
Tensor causal_attention(const Tensor& q, const Tensor& k, const Tensor& v, const Sequences& sequences,
                        float dropout_probability = 0);
// The same from qkv [tokens, 3 · width] to [tokens, width].
Tensor causal_attention(const Tensor& qkv, const Sequences& sequences, int heads,
                        float dropout_probability = 0);

// ---- Losses (functional/losses.cpp)
// A loss is the mean over this rank's rows, as in PyTorch. Given a `global_count`, it is their sum over that.
enum class Reduction { mean, sum, none };

// Logits are [rows, classes, ...]. Targets are classes [rows, ...], or probabilities shaped like the logits.
Tensor cross_entropy(const Tensor& logits, const Tensor& targets,
                     std::optional<GlobalCount> global_count = {}, float label_smoothing = 0);
struct CrossEntropyOptions {
  Tensor weight;  // [classes]
  std::optional<int32_t> ignore_index = -100;
  Reduction reduction = Reduction::mean;
  float label_smoothing = 0;
  std::optional<GlobalCount> global_count;
};
// Weights and ignored labels make the mean's denominator differ from rank to rank. Under DataParallel,
// backward therefore adds it up over the ranks, so that the gradient is the global batch's.
Tensor cross_entropy(const Tensor& logits, const Tensor& targets, const CrossEntropyOptions& options);

// How the terms of an elementwise loss become one number. A `global_count` counts rows.
struct Averaging {
  Averaging(Reduction kind = Reduction::mean) : reduction(kind) {}
  Averaging(std::optional<GlobalCount> count) : global_count(count) {}
  Averaging(GlobalCount count) : global_count(count) {}
  Averaging(int64_t count) : global_count(count) {}

  Reduction reduction = Reduction::mean;
  std::optional<GlobalCount> global_count;
};
Tensor mse_loss(const Tensor& prediction, const Tensor& target, const Averaging& averaging = {});
Tensor l1_loss(const Tensor& prediction, const Tensor& target, const Averaging& averaging = {});
Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target,
                                        const Averaging& averaging = {}, const Tensor& pos_weight = {});

// ---- Across ranks (functional/all_gather.cpp)
// Every rank's rows, in rank order. Their numbers may differ, so it waits for the device to learn them.
// Each rank gets back the sum of all ranks' gradients for its rows.
Tensor all_gather(const Tensor& x, ProcessGroup& group);

}  // namespace ringlet
