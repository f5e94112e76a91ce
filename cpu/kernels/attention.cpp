// Causal attention, one strip of queries at a time.
//
// A strip holds one query in each lane, so its scores are one vector for each key up to its last query.
// Softmax then needs no sums across lanes, keys and values are read where they lie, and the square of scores
// never exists: backward computes each strip again from the saved log-sum-exp.
#define HWY_TARGET_INCLUDE "ringlet/cpu/kernels/attention.cpp"
#include <hwy/foreach_target.h>

#include <cmath>

#include <ringlet/core/scratch.hpp>
#include <ringlet/cpu/kernels/kernels.hpp>
#include <ringlet/cpu/kernels/lanes-inl.hpp>

HWY_BEFORE_NAMESPACE();
namespace ringlet::cpu::HWY_NAMESPACE {
namespace {

template <class Float>
struct Rows {
  Float* data;
  int64_t pitch;

  Float* row(int64_t index) const { return data + index * pitch; }
};

// The left factor of a product. It is read a float at a time, so its transpose is as good.
struct Scalars {
  const float* data;
  int64_t row_step, column_step;
};

Scalars as_is(Rows<const float> matrix) { return {matrix.data, matrix.pitch, 1}; }
Scalars transposed(Rows<const float> matrix) { return {matrix.data, 1, matrix.pitch}; }

// c[m, n] = a[m, k] · b[k, n], or c += that. Eight rows of sums hide the latency of a multiply-add.
HWY_NOINLINE void multiply(int m, int n, int k, Scalars a, Rows<const float> b, Rows<float> c,
                           bool add = false) {
  constexpr int kTile = 8;
  for (int top = 0; top < m; top += kTile) {
    const float* a_rows[kTile];  // a ragged tile repeats its last row
    for (int r = 0; r < kTile; ++r) a_rows[r] = a.data + std::min(top + r, m - 1) * a.row_step;
    for_each_vector(0, n, [&](int64_t column, auto lanes) {
      Vec sums[kTile];
      HWY_UNROLL(8)
      for (Vec& sum : sums) sum = zeros();
      for (int i = 0; i < k; ++i) {
        const Vec right = lanes.load(b.row(i) + column);
        HWY_UNROLL(8)
        for (int r = 0; r < kTile; ++r) {
          sums[r] = hn::MulAdd(splat(a_rows[r][i * a.column_step]), right, sums[r]);
        }
      }
      HWY_UNROLL(8)
      for (int r = 0; r < kTile; ++r) {
        if (top + r >= m) continue;
        float* out = c.row(top + r) + column;
        lanes.store(add ? sums[r] + lanes.load(out) : sums[r], out);
      }
    });
  }
}

// Up to kLanes neighbouring queries of one head of one sequence.
class Strip {
 public:
  const int queries;
  const int keys;  // that its last query sees
  const int size;  // of a head
  const float score_scale;
  const bool is_last;  // of its sequence, so that it sees every key

  Strip(const Attention& args, int sequence, int head, int first_query, int length)
      : queries(std::min(kLanes, length - first_query)),
        keys(first_query + queries),
        size(args.head_size),
        score_scale(1 / std::sqrt(static_cast<float>(size))),
        is_last(keys == length),
        args_(args),
        head_(head),
        first_query_(first_query),
        first_token_(args.starts[sequence]) {
    if (args.dropout.keys == nullptr) return;
    for (int query = 0; query < queries; ++query) {
      random_keys_[query] = args.dropout.key_of(first_token_ + first_query + query);
    }
  }

  // Its parts of a buffer shaped like `qkv`.
  template <class Float>
  Rows<Float> query_rows(Float* qkv) const {
    return rows(qkv, first_query_, 0, 3);
  }
  template <class Float>
  Rows<Float> key_rows(Float* qkv) const {
    return rows(qkv, 0, 1, 3);
  }
  template <class Float>
  Rows<Float> value_rows(Float* qkv) const {
    return rows(qkv, 0, 2, 3);
  }
  // Its part of a buffer shaped like `out`.
  template <class Float>
  Rows<Float> out_rows(Float* out) const {
    return rows(out, first_query_, 0, 1);
  }

  float& log_sum_exp(int query) const {
    return args_.log_sum_exp[(first_token_ + first_query_ + query) * args_.heads + head_];
  }

  // products[key] = that row of `per_key` · each row of `per_query`, by way of `columns`.
  void dot_products(Rows<const float> per_key, Rows<const float> per_query, float* columns,
                    float* products) const {
    if (queries < kLanes) std::fill_n(columns, size * kLanes, 0.0F);
    transpose_in_squares(per_query.data, per_query.pitch, queries, size, columns, kLanes);
    multiply(keys, kLanes, size, as_is(per_key), {columns, kLanes}, {products, kLanes});
  }

  // Each row of `per_query` = the sum of the rows of `per_key`, by that query's `weights`.
  void mix_keys(const float* weights, Rows<const float> per_key, float* columns,
                Rows<float> per_query) const {
    multiply(size, kLanes, keys, transposed(per_key), {weights, kLanes}, {columns, kLanes});
    transpose_in_squares(columns, kLanes, size, queries, per_query.data, per_query.pitch);
  }

  // Each row of `per_key` gains the sum of the rows of `per_query`, by that key's `weights`.
  void mix_queries(const float* weights, Rows<const float> per_query, Rows<float> per_key) const {
    multiply(keys, size, queries, as_is({weights, kLanes}), per_query, per_key, /*add=*/!is_last);
  }

  // The scaled scores of a key, with -infinity for the queries that come before it.
  HWY_INLINE Vec score(const float* products, int key) const {
    const Vec scaled = load(products + key * kLanes) * splat(score_scale);
    if (key <= first_query_) return scaled;
    return hn::IfThenElse(hn::FirstN(kFloats, key - first_query_), hn::Neg(hn::Inf(kFloats)), scaled);
  }

  HWY_INLINE Vec dropout(int key) const {
    if (args_.dropout.keys == nullptr) return splat(1);
    const uint32_t spread = static_cast<uint32_t>(key * args_.heads + head_ + 1) * kGoldenRatio;
    return dropout_factors(args_.dropout, hn::LoadU(kWords, random_keys_), hn::Set(kWords, spread));
  }

 private:
  template <class Float>
  Rows<Float> rows(Float* buffer, int position, int part, int parts) const {
    const int64_t width = int64_t{args_.heads} * size;
    return {buffer + ((first_token_ + position) * parts + part) * width + head_ * size, parts * width};
  }

  const Attention& args_;
  int head_, first_query_;
  int64_t first_token_;
  uint32_t random_keys_[kLanes] = {};
};

// One thread's working memory. Each entry is a vector, with a lane for each query.
struct Workspace {
  float* columns;    // [head_size]
  float* weights;    // [longest]
  float* gradients;  // [longest]
};

// Calls body(strip, workspace) for every strip. A head's strips stay on one thread, and come last to first.
template <class Body>
void for_each_strip(const Context& context, const Attention& args, const Body& body) {
  if (args.tokens == 0) return;
  const int64_t tasks = int64_t{args.heads} * args.sequences;
  const int parts =
      threads_for(context, tasks, args.tokens / args.sequences * args.longest * args.head_size / 4);
  const int64_t floats = int64_t{args.head_size + 2 * args.longest} * kLanes;
  const Scratch<float> memory(context.memory, parts * floats);
  parallel_parts(parts, [&](int part) {
    float* columns = memory.data() + part * floats;
    float* weights = columns + args.head_size * kLanes;
    const Workspace workspace{columns, weights, weights + args.longest * kLanes};
    // Sequences vary fastest, so that every thread gets its share of the long ones.
    const Range mine = share(tasks, part, parts);
    for (int64_t task = mine.begin; task < mine.end; ++task) {
      const int sequence = static_cast<int>(task % args.sequences);
      const int head = static_cast<int>(task / args.sequences);
      const int length = args.starts[sequence + 1] - args.starts[sequence];
      for (int first = static_cast<int>(round_up(length, kLanes)) - kLanes; first >= 0; first -= kLanes) {
        body(Strip(args, sequence, head, first, length), workspace);
      }
    }
  });
}

void attention(const Context& context, const Attention& args) {
  for_each_strip(context, args, [&](const Strip& strip, const Workspace& space) {
    float* weights = space.weights;
    strip.dot_products(strip.key_rows(args.qkv), strip.query_rows(args.qkv), space.columns, weights);

    Vec shift = strip.score(weights, 0);
    for (int key = 1; key < strip.keys; ++key) shift = hn::Max(shift, strip.score(weights, key));
    Vec sum = zeros();
    for (int key = 0; key < strip.keys; ++key) {
      const Vec weight = exp(strip.score(weights, key) - shift);
      sum += weight;
      store(weight, weights + key * kLanes);
    }
    const Vec inverse_sum = splat(1) / sum;
    for (int key = 0; key < strip.keys; ++key) {
      store(load(weights + key * kLanes) * inverse_sum * strip.dropout(key), weights + key * kLanes);
    }
    strip.mix_keys(weights, strip.value_rows(args.qkv), space.columns, strip.out_rows(args.out));

    float shifts[kLanes];
    float sums[kLanes];
    store(shift, shifts);
    store(sum, sums);
    for (int query = 0; query < strip.queries; ++query) {
      strip.log_sum_exp(query) = shifts[query] + std::log(sums[query]);
    }
  });
}

// With probabilities p and their gradient dp, the scores' gradient is p · (dp - Σ p · dp).
void attention_backward(const Context& context, const Attention& args, const float* dout, float* dqkv) {
  for_each_strip(context, args, [&](const Strip& strip, const Workspace& space) {
    float* weights = space.weights;
    float* gradients = space.gradients;
    strip.dot_products(strip.key_rows(args.qkv), strip.query_rows(args.qkv), space.columns, weights);
    strip.dot_products(strip.value_rows(args.qkv), strip.out_rows(dout), space.columns, gradients);

    float log_sums[kLanes] = {};
    for (int query = 0; query < strip.queries; ++query) log_sums[query] = strip.log_sum_exp(query);
    Vec expected = zeros();
    for (int key = 0; key < strip.keys; ++key) {
      const Vec p = exp(strip.score(weights, key) - load(log_sums));
      const Vec p_dp = p * strip.dropout(key) * load(gradients + key * kLanes);
      expected += p_dp;
      store(p, weights + key * kLanes);
      store(p_dp, gradients + key * kLanes);
    }
    for (int key = 0; key < strip.keys; ++key) {
      const Vec p = load(weights + key * kLanes);
      const Vec dscore = hn::NegMulAdd(p, expected, load(gradients + key * kLanes));
      store(dscore * splat(strip.score_scale), gradients + key * kLanes);
      store(p * strip.dropout(key), weights + key * kLanes);
    }

    strip.mix_keys(gradients, strip.key_rows(args.qkv), space.columns, strip.query_rows(dqkv));
    strip.mix_queries(gradients, strip.query_rows(args.qkv), strip.key_rows(dqkv));
    strip.mix_queries(weights, strip.out_rows(dout), strip.value_rows(dqkv));
  });
}

}  // namespace
}  // namespace ringlet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ringlet::cpu::kernels {
RINGLET_EXPORT_KERNEL(attention);
RINGLET_EXPORT_KERNEL(attention_backward);
}  // namespace ringlet::cpu::kernels
#endif
