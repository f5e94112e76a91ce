// The table of the ATen operators that Ringlet knows, and the entries that need more than a line.
#pragma once

#include <ringlet/layers/exported/call.hpp>

namespace ringlet::exported {

// What a rewrite must know of an operator. The three kinds of view say what a write to its result reaches.
enum class Trait {
  plain,
  random,         // it draws in any mode, so no flag turns it off
  view_of_part,   // some of its input's elements, or all in another order
  view_of_whole,  // all of them, in their order
  view_or_copy,   // the same, unless the layout or the dtype makes PyTorch copy
};

struct Operator {
  Value (*run)(const Call&);
  Trait trait = Trait::plain;
};

// The entry for that overload, else the one for all overloads, else null.
const Operator* find_operator(const std::string& op, const std::string& overload = "");
inline const Operator* find_operator(const Node& node) { return find_operator(node.op, node.overload); }

// Arguments that the rewrites add.
inline constexpr const char *kActivation = "fused activation", *kResidual = "fused residual",
                            *kCounter = "fused counter";
Activation fused_activation(const Call& c);

namespace aten {

// ---- arithmetic.cpp
Operand scaled(const Operand& x, const Call& c, Call::Name factor);
Tensor divide(const Operand& a, const Operand& b, const std::string& rounding);
// The first argument of a bitwise operator, which must be a mask.
Tensor mask(const Call& c);
Tensor clamp(const Call& c);
Tensor power(const Call& c);
Tensor elu(const Tensor& x, double alpha, double scale, double input_scale);
Tensor hardtanh(const Tensor& x, float least, float most);
Tensor prelu(const Tensor& x, const Tensor& slopes);
Tensor variance(const Call& c);
Tensor norm(const Call& c, Call::Name order);
// The values and their indices.
Value extreme_along(const Call& c, bool largest);
Tensor cumsum(const Tensor& x, int64_t dim);
Tensor range(const Call& c);
Tensor eye(int64_t rows, int64_t columns);

// ---- arranging.cpp
Tensor view(const Call& c, Call::Name sizes);
Tensor squeeze(const Call& c);
Tensor unflatten(const Call& c);
Tensor movedim(const Call& c);
Tensor repeat(Tensor x, std::vector<int64_t> times);
Tensor roll(const Call& c);
Tensor pad(const Call& c);
std::vector<Tensor> parts_to_join(const Call& c);
std::vector<Tensor> tensor_split(const Call& c);
std::vector<Tensor> meshgrid(const Call& c);
Tensor unfold(const Tensor& x, int64_t dim, int64_t size, int64_t step, int64_t dilation = 1);
Tensor pixel_shuffle(const Tensor& x, int64_t factor);
Tensor pixel_unshuffle(const Tensor& x, int64_t factor);
Tensor channel_shuffle(const Tensor& x, int64_t groups);

// ---- indexing.cpp
Tensor index(const Tensor& x, const std::vector<Tensor>& indices);
Tensor index_put(const Call& c);
Tensor embedding(const Call& c);
Tensor write_to_part(const Call& c);
// The numbers of `values`, whose gradient goes to `x`.
Tensor with_gradient_to(const Tensor& x, const Tensor& values);

// ---- einsum.cpp
Tensor einsum(const std::string& equation, std::vector<Tensor> operands);

// ---- windows.cpp. These take signals or pictures, as `dimensions` says.
Tensor convolution(const Call& c, int dimensions);
Tensor transposed_convolution(const Call& c, int dimensions);
Tensor max_pool(const Call& c, int dimensions);
Tensor avg_pool(const Call& c, int dimensions);
Tensor im2col(const Call& c);
Tensor col2im(const Call& c);
Tensor upsample(const Call& c, Resampling mode);
Tensor upsample_bicubic(const Call& c);

// ---- layers.cpp
Tensor batch_norm(const Call& c);
Tensor instance_norm(const Call& c);
Tensor layer_norm(const Call& c, bool centred);
Tensor dropout(const Call& c);
Tensor feature_dropout(const Call& c);
Tensor attention(const Call& c);
// The outputs, the last hidden states, and an LSTM's last cells.
Value recurrent(const Call& c, bool is_lstm);

}  // namespace aten
}  // namespace ringlet::exported
