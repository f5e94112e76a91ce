// Rows for causal attention.
#include <algorithm>
#include <cmath>

#include <tests/ops/table.hpp>

namespace ringlet::table {
namespace {

struct Heads {
  int count;
  int size;
};

// Writes all heads of the token `query`, whose sequence begins at the token `start`.
void attend(const Array& qkv, const Heads& heads, const Mask& mask, int64_t start, int64_t query,
            Array& out) {
  const int64_t width = heads.count * heads.size;
  std::vector<double> weights(query - start + 1);
  for (int head = 0; head < heads.count; ++head) {
    const auto part = [&](int64_t token, int which) {
      return &qkv.values[(token * 3 + which) * width + head * heads.size];
    };
    double total = 0;
    for (int64_t key = start; key <= query; ++key) {
      double score = 0;
      for (int d = 0; d < heads.size; ++d) score += part(query, 0)[d] * part(key, 1)[d];
      weights[key - start] = std::exp(score / std::sqrt(heads.size));  // float64 has the range for it
      total += weights[key - start];
    }
    for (int64_t key = start; key <= query; ++key) {
      const double weight =
          weights[key - start] / total * mask.factor(query, (key - start) * heads.count + head);
      for (int d = 0; d < heads.size; ++d) {
        out[query * width + head * heads.size + d] += weight * part(key, 2)[d];
      }
    }
  }
}

Row attention_row(const std::vector<int32_t>& lengths, const Heads& heads, double probability = 0,
                  double deviation = 1) {
  int64_t tokens = 0, pairs = 0, longest = 0;
  for (const int64_t length : lengths) {
    tokens += length;
    pairs += length * (length + 1) / 2;
    longest = std::max(longest, length);
  }
  const int64_t width = heads.count * heads.size;
  const Mask mask(tokens, probability);
  const auto op = [=](const Tensors& in) -> Tensors {
    const BatchScope scope({}, tensor_of(mask.keys));
    const Tensor out =
        causal_attention(in[0], Sequences(lengths), heads.count, static_cast<float>(probability));
    return {out};
  };
  const auto reference = [=](const Arrays& in) -> Arrays {
    Array out({tokens, width});
    int64_t start = 0;
    for (const int32_t length : lengths) {
      for (int64_t query = start; query < start + length; ++query) {
        attend(in[0], heads, mask, start, query, out);
      }
      start += length;
    }
    return {out};
  };
  return {.name = fmt::format("causal_attention, {} sequences, {} heads, dropout {}, deviation {}",
                              lengths.size(), heads.count, probability, deviation),
          .inputs = {normal({tokens, 3 * width}, deviation)},
          .op = op,
          .reference = reference,
          .terms = longest + heads.size,
          // A score's rounding becomes a probability's relative error.
          .condition = 16 * deviation * deviation,
          .multiplies = pairs * heads.count * (2 * heads.size + 20)};
}

}  // namespace

Rows attention_rows() {
  return {
      attention_row({}, {2, 4}),
      attention_row({1}, {1, 1}),
      attention_row({3, 1, 5}, {2, 3}),
      attention_row({4, 0, 2}, {3, 8}, 0.25),
      attention_row({16, 17}, {2, 16}),
      attention_row({7, 9}, {2, 20}, 0.5).unaligned(),
      attention_row({71, 2}, {2, 64}, 0.125),
      attention_row({35}, {1, 128}),
      attention_row({9}, {1, 101}),
      attention_row({131}, {1, 8}),
      attention_row({40, 12}, {2, 8}, 0, 6),  // scores past where a float's exponential overflows
      attention_row({5, 6}, {2, 4}).with_nan(0, 2 * 24 + 1),
      attention_row({260, 33}, {2, 32}, 0.125).large(),
  };
}

}  // namespace ringlet::table
