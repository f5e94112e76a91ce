// Each element of a · bᵀ is the dot product of two rows, so vectors can run along k.
//
// Then no lane is idle however few the rows, and nothing is transposed: the taller matrix streams through the
// cache once, as it lies. The price is a sum across lanes for each result, which a long k repays.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ringlet/cpu/products/dot_products.cpp"
#include <hwy/foreach_target.h>

#include <ringlet/cpu/dispatch.hpp>
#include <ringlet/cpu/products/dot_products.hpp>
#include <ringlet/cpu/products/tile.hpp>
#include <ringlet/cpu/simd-inl.hpp>

HWY_BEFORE_NAMESPACE();
namespace ringlet::cpu::HWY_NAMESPACE {
namespace {

// The sides of a tile whose sums fit in registers.
constexpr int kLongSide = kLanes == 16 ? 6 : 4, kShortSide = kLanes == 16 ? 4 : 3;
// So much of the tall rows stays in the first-level cache while the short matrix passes.
constexpr int64_t kMostDepth = 1024;
constexpr int64_t kRoundDepth = int64_t{16} * kLanes;

// totals[i] = the sum of the lanes of vectors[i]. Folding pairs of vectors shares the shuffles among them.
template <int Count, int Width = kLanes>
HWY_INLINE void sum_each(const Vec (&vectors)[Count], float* totals) {
  if constexpr (Width == 1) {
#pragma GCC unroll 24
    for (int i = 0; i < Count; ++i) store(vectors[i], totals + i * kLanes);
  } else {
#if HWY_TARGET != HWY_SCALAR
    Vec folded[(Count + 1) / 2];
#pragma GCC unroll 24
    for (int i = 0; i < Count; i += 2) {
      const Vec second = vectors[i + 1 < Count ? i + 1 : i];
      folded[i / 2] =
          hn::ConcatEven(kFloats, second, vectors[i]) + hn::ConcatOdd(kFloats, second, vectors[i]);
    }
    sum_each<(Count + 1) / 2, Width / 2>(folded, totals);
#endif
  }
}

template <int Rows, int Tall>
struct Dots {
  Vec sums[Rows * Tall];

  template <class Lanes>
  HWY_INLINE void multiply_add(const float* const* tall, const float* rows, int64_t stride, int64_t k,
                               Lanes lanes) {
    Vec short_values[Rows];
#pragma GCC unroll 6
    for (int i = 0; i < Rows; ++i) short_values[i] = lanes.load(rows + i * stride + k);
#pragma GCC unroll 6
    for (int j = 0; j < Tall; ++j) {
      const Vec tall_value = lanes.load(tall[j] + k);
#pragma GCC unroll 6
      for (int i = 0; i < Rows; ++i) {
        sums[i * Tall + j] = hn::MulAdd(short_values[i], tall_value, sums[i * Tall + j]);
      }
    }
  }
};

// totals[i · Tall + j] = row i of the `count` short rows · tall[j]
template <int Tall, int Rows>
void dot_rows(int count, const float* rows, int64_t stride, const float* const* tall, int64_t depth,
              Lookahead& lookahead, float* totals) {
  if constexpr (Rows > 1) {
    if (count < Rows) return dot_rows<Tall, Rows - 1>(count, rows, stride, tall, depth, lookahead, totals);
  }
  Dots<Rows, Tall> dots;
#pragma GCC unroll 24
  for (int i = 0; i < Rows * Tall; ++i) dots.sums[i] = zeros();
  int64_t k = 0;
  while (k + kRoundDepth <= depth && !lookahead.done()) {
    lookahead.round();
#pragma GCC unroll 1
    for (const int64_t pause = k + kRoundDepth; k < pause; k += kLanes) {
      dots.multiply_add(tall, rows, stride, k, Whole{});
    }
  }
  for (; k + kLanes <= depth; k += kLanes) dots.multiply_add(tall, rows, stride, k, Whole{});
  if (k < depth) dots.multiply_add(tall, rows, stride, k, Partial(depth - k));
  sum_each(dots.sums, totals);
}

// One of the two matrices, and how far c moves for each of its rows.
struct Side {
  const float* data;
  int64_t rows, c_step;
};

// Adds the products of some tall rows with all short rows to c.
template <int kTallRows, int kShortRows, bool kStreams>
void add_dot_products(const Side& tall, Range range, const Side& few, int64_t k, float* c) {
  constexpr int kLastRows = kTallRows / 2;  // for what is left of the taller
  const int64_t most_depth = block_size(k, kMostDepth, kLanes);
  const int64_t groups = divide_up(few.rows, kShortRows);
  const int64_t group_rows = divide_up(few.rows, groups);  // equal groups, since a small one is slow
  for (int64_t row = range.begin; row < range.end; row += kTallRows) {
    const int64_t rows = std::min<int64_t>(kTallRows, range.end - row);
    Lookahead lookahead;
    if (kStreams) lookahead.add(tall.data + (row + rows) * k, std::min(rows, range.end - row - rows), k, k);
    lookahead.spread_over(groups * (k / kRoundDepth));

    for (int64_t begin = 0; begin < k; begin += most_depth) {
      // Missing rows repeat the last one, and their results are dropped.
      const float* tall_rows[kTallRows];
      for (int j = 0; j < kTallRows; ++j) {
        tall_rows[j] = tall.data + (row + std::min<int64_t>(j, rows - 1)) * k + begin;
      }
      for (int64_t first = 0; first < few.rows; first += group_rows) {
        const int count = static_cast<int>(std::min(group_rows, few.rows - first));
        float totals[round_up(kShortRows * kTallRows, kLanes)];
        const bool is_short = rows <= kLastRows;
        (is_short ? dot_rows<kLastRows, kShortRows>
                  : dot_rows<kTallRows, kShortRows>)(count, few.data + first * k + begin, k, tall_rows,
                                                     std::min(most_depth, k - begin), lookahead, totals);
        for (int i = 0; i < count; ++i) {
          float* target = c + (first + i) * few.c_step + row * tall.c_step;
          for (int j = 0; j < rows; ++j)
            target[j * tall.c_step] += totals[i * (is_short ? kLastRows : kTallRows) + j];
        }
      }
    }
  }
}

}  // namespace

void multiply_part(const Gemm& args, int part, int parts) {
  const Side a{args.a, args.m, args.n}, b{args.b, args.n, 1};
  const bool a_is_tall = args.m > args.n;
  // A small matrix is in the cache already. There, fewer of its rows leave the first level to the other.
  const bool streams = std::max(args.m, args.n) * args.k > (1 << 16);
  constexpr int kCachedRows = 4, kOtherRows = kLongSide * kShortSide / kCachedRows;
  const Range tall = share_in_units(std::max(args.m, args.n), streams ? kLongSide : kCachedRows, part, parts);
  const Range rows = a_is_tall ? tall : Range{0, args.m}, columns = a_is_tall ? Range{0, args.n} : tall;
  const bool activates = args.activation != Activation::none;

  for (int64_t row = rows.begin; row < rows.end; ++row) {
    for_each_vector(columns.begin, columns.end, [&](int64_t j, auto lanes) HWY_ATTR {
      Vec start = args.bias == nullptr ? zeros() : lanes.load(args.bias + j);
      if (args.addend != nullptr && !activates) start += lanes.load(args.addend + row * args.n + j);
      lanes.store(start, args.c + row * args.n + j);
    });
  }
  const auto add = streams ? add_dot_products<kLongSide, kShortSide, true>
                           : add_dot_products<kCachedRows, kOtherRows, false>;
  add(a_is_tall ? a : b, tall, a_is_tall ? b : a, args.k, args.c);
  if (!activates) return;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const int64_t first = row * args.n + columns.begin;
    activate_results(args, first, columns.end - columns.begin);
  }
}

}  // namespace ringlet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ringlet::cpu {

void gemm_by_dot_products(const Context& context, const Gemm& args) {
  const int64_t work_per_row = args.k + args.k * std::min(args.m, args.n) / 8;
  const int parts = threads_for(context, std::max(args.m, args.n), work_per_row);
  parallel_parts(parts, [&](int part) { RINGLET_DISPATCH(multiply_part)(args, part, parts); });
}

}  // namespace ringlet::cpu
#endif
