// Causal attention. It keeps one number for each token and head, and the backward pass recomputes the scores.
#include <ringlet/core/ops/common.hpp>

#include <algorithm>
#include <cmath>
#include <limits>

namespace ringlet {

Sequences::Sequences(const std::vector<int32_t>& lengths) {
  std::vector<int32_t> offsets = {0};
  for (const int32_t length : lengths) {
    tokens += length;
    if (length < 0 || tokens > std::numeric_limits<int32_t>::max()) {
      fail("a sequence cannot have {} tokens", length);
    }
    longest = std::max(longest, length);
    offsets.push_back(static_cast<int32_t>(tokens));
  }
  starts = Tensor::from(offsets, {std::ssize(offsets)});
}

Tensor causal_attention(const Tensor& qkv, const Sequences& sequences, int heads, float dropout_probability) {
  constexpr int kLargestHead = 128;
  if (qkv.shape().rank() != 2 || qkv.size(0) != sequences.tokens || heads < 1 || qkv.size(1) == 0 ||
      qkv.size(1) % (3 * int64_t{heads}) != 0) {
    fail("causal_attention: qkv {} does not fit {} tokens and {} heads", qkv.shape().str(), sequences.tokens,
         heads);
  }
  const int64_t head_size = qkv.size(1) / 3 / heads;
  if (head_size > kLargestHead) {
    fail("causal_attention: a head's size is at most {}, not {}", kLargestHead, head_size);
  }

  const Span span("causal_attention");
  Tensor y = Tensor::empty({sequences.tokens, heads * head_size});
  const Tensor log_sum_exp = Tensor::empty({sequences.tokens, heads});
  DrawnMask drawn = draw_mask("causal_attention", sequences.tokens, sequences.tokens, dropout_probability);
  if (drawn.keys.defined() && sequences.tokens > 0)
    drawn.mask.rows_per_key = sequences.tokens / drawn.keys.count();
  const auto part = [width = heads * head_size]<class Float>(Float* data, int index) {
    return TokenRows<Float>{data == nullptr ? data : data + index * width, 3 * width};
  };
  const auto arguments = [=, out = y.detach()] {
    const float* const from = qkv.data();
    return Attention{.tokens = sequences.tokens,
                     .sequences = static_cast<int>(sequences.starts.count() - 1),
                     .longest = sequences.longest,
                     .heads = heads,
                     .key_heads = heads,
                     .head_size = static_cast<int>(head_size),
                     .starts = sequences.starts.data<int32_t>(),
                     .q = part(from, 0),
                     .k = part(from, 1),
                     .v = part(from, 2),
                     .causal = true,
                     .scale = static_cast<float>(1 / std::sqrt(head_size)),
                     .out = out.data(),
                     .log_sum_exp = log_sum_exp.data(),
                     .dropout = drawn.mask};
  };
  backend().attention(arguments());
  record("causal_attention", y, {qkv}, [=](const Tensor& dy) {
    add_gradient(qkv, [&](const Tensor& dqkv) {
      float* const to = dqkv.data();
      backend().attention_backward(arguments(), dy.data(), {part(to, 0), part(to, 1), part(to, 2)});
    });
  });
  return y;
}

}  // namespace ringlet
