// Multiplies a strip tile by tile, with all of a tile's sums held in vector registers.
//
// A term loads one row of b, and multiplies it by one broadcast value of a for each row of the tile. With
// AVX-512 that is 10 loads for 24 multiply-adds of 16 lanes, so the arithmetic units never wait for a load.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ringlet/cpu/products/tile.cpp"
#include <hwy/foreach_target.h>

#include <ringlet/cpu/dispatch.hpp>
#include <ringlet/cpu/kernels/functions-inl.hpp>
#include <ringlet/cpu/products/tile.hpp>
#include <ringlet/cpu/simd-inl.hpp>

HWY_BEFORE_NAMESPACE();
namespace ringlet::cpu::HWY_NAMESPACE {
namespace {

// 6 × 4 sums fill most of AVX-512's 32 registers, and 6 × 2 most of the 16 that the others have.
constexpr int kTileVectors = kLanes == 16 ? 4 : 2;
constexpr int64_t kTileWidth = int64_t{kLanes} * kTileVectors;

// a · b + sum. Left to itself in an unrolled loop, GCC moves the sums from register to register, which loses
// all that the unrolling gains. So there each sum is tied to its place.
template <bool Tied>
HWY_INLINE Vec add_product(Vec a, Vec b, Vec sum) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  if constexpr (Tied) {
    auto raw = sum.raw;
    asm volatile("vfmadd231ps %2, %1, %0" : "+v"(raw) : "v"(a.raw), "v"(b.raw));
    return Vec{raw};
  }
#endif
  return hn::MulAdd(a, b, sum);
}

// Every loop over rows or vectors is unrolled, or else the sums would live in memory. `Last` is Whole or
// Partial, and stands for the last vector of each row.
template <int Rows, int Vectors, class Last>
struct Sums {
  Vec sums[Rows][Vectors];

  HWY_INLINE Sums(const float* bias, const Last& last) {
#pragma GCC unroll 4
    for (int64_t j = 0; j < Vectors; ++j) {
      const Vec start = bias == nullptr ? zeros() : load_vector(bias, j, last);
#pragma GCC unroll 6
      for (int i = 0; i < Rows; ++i) sums[i][j] = start;
    }
  }

  static HWY_INLINE Vec load_vector(const float* row, int64_t j, const Last& last) {
    return j + 1 < Vectors ? load(row + j * kLanes) : last.load(row + j * kLanes);
  }

  template <bool Tied>
  HWY_INLINE void multiply_add(const float* const (&a)[Rows], const float* b, Step step) {
    Vec b_row[Vectors];
#pragma GCC unroll 4
    for (int64_t j = 0; j < Vectors; ++j) b_row[j] = load(b + step.b + j * kLanes);
#pragma GCC unroll 6
    for (int i = 0; i < Rows; ++i) {
      const Vec a_value = splat(a[i][step.a]);
#pragma GCC unroll 4
      for (int j = 0; j < Vectors; ++j) sums[i][j] = add_product<Tied>(a_value, b_row[j], sums[i][j]);
    }
  }

  HWY_INLINE void add(const float* addend, const int64_t* rows, const Last& last) {
#pragma GCC unroll 6
    for (int i = 0; i < Rows; ++i) {
#pragma GCC unroll 4
      for (int j = 0; j < Vectors; ++j) sums[i][j] += load_vector(addend + rows[i], j, last);
    }
  }

  HWY_INLINE void rectify() {
#pragma GCC unroll 6
    for (int i = 0; i < Rows; ++i) {
#pragma GCC unroll 4
      for (int j = 0; j < Vectors; ++j) sums[i][j] = relu(sums[i][j]);
    }
  }

  HWY_INLINE void write(float* c, const int64_t* rows, const Last& last) const {
#pragma GCC unroll 6
    for (int i = 0; i < Rows; ++i) {
      float* to = c + rows[i];
#pragma GCC unroll 4
      for (int j = 0; j + 1 < Vectors; ++j, to += kLanes) store(sums[i][j], to);
      last.store(sums[i][Vectors - 1], to);
    }
  }
};

// Gives the lookahead a round, and returns how many of the `left` terms may be added before the next one.
HWY_INLINE int64_t after_looking_ahead(const Strip& strip, int64_t left) {
  if (strip.lookahead == nullptr || strip.lookahead->done()) return left;
  strip.lookahead->round();
  return std::min<int64_t>(left, kTermsPerRound);
}

// A Walk goes through the terms of a sum. This one is for runs of a single term.
struct Listed {
  static constexpr int kUnrolled = 1;

  template <class Add>
  static HWY_INLINE void for_each_term(const Strip& strip, const Add& add) {
    const Step* const end = strip.steps.data() + strip.steps.size();
    for (const Step* step = strip.steps.data(); step != end;) {
      const Step* const pause = step + after_looking_ahead(strip, end - step);
      do {
        add(*step);
      } while (++step != pause);
    }
  }
};

// A pace that is known when compiling becomes part of the load instructions, and then an unrolled loop has
// next to nothing else to do. 0 stands for the strip's own pace.
template <int64_t APace = 0, int64_t BPace = 0>
struct Runs {
  static constexpr int kUnrolled = APace != 0 ? 4 : 1;

  template <class Add>
  static HWY_INLINE void for_each_term(const Strip& strip, const Add& add) {
    const Step pace{APace != 0 ? APace : strip.pace.a, BPace != 0 ? BPace : strip.pace.b};
    for (Step at : strip.steps) {
      const auto add_next = [&]() HWY_ATTR {
        add(at);
        at = {at.a + pace.a, at.b + pace.b};
      };
      for (int64_t left = strip.run; left > 0;) {
        int64_t terms = after_looking_ahead(strip, left);
        left -= terms;
        for (; terms >= kUnrolled; terms -= kUnrolled) {
#pragma GCC unroll 4
          for (int i = 0; i < kUnrolled; ++i) add_next();
        }
#pragma GCC unroll 1
        for (; terms > 0; --terms) add_next();
      }
    }
  }
};

// Multiplies the tiles that cover `columns`.
template <class Walk, int Rows, int Vectors, class Last>
HWY_NOINLINE HWY_FLATTEN void multiply_tiles(const Strip& strip, Range columns) {
  const float* a[Rows];
#pragma GCC unroll 6
  for (int i = 0; i < Rows; ++i) a[i] = strip.a + strip.a_rows[i];
  const float* b = strip.b + columns.begin / kTileWidth * strip.b_stride;

  for (int64_t column = columns.begin;; b += strip.b_stride) {
    const auto last = [&]() HWY_ATTR {
      if constexpr (std::is_same_v<Last, Whole>) {
        return Whole{};
      } else {
        return Partial(size(columns) - int64_t{Vectors - 1} * kLanes);
      }
    };
    Sums<Rows, Vectors, Last> sums(strip.bias == nullptr ? nullptr : strip.bias + column, last());
    Walk::for_each_term(
        strip, [&](Step term) HWY_ATTR { sums.template multiply_add<(Walk::kUnrolled > 1)>(a, b, term); });
    if (strip.addend != nullptr) sums.add(strip.addend + column, strip.c_rows, last());
    if (strip.relu) sums.rectify();
    sums.write(strip.c + column, strip.c_rows, last());
    column += kTileWidth;
    if (column >= columns.end) return;
  }
}

// A last, narrow tile takes as few vectors as cover it.
template <class Walk, int Rows, int Vectors = kTileVectors>
HWY_INLINE void multiply_narrow(const Strip& strip, Range columns) {
  if constexpr (Vectors > 1) {
    if (size(columns) <= int64_t{Vectors - 1} * kLanes) {
      return multiply_narrow<Walk, Rows, Vectors - 1>(strip, columns);
    }
  }
  multiply_tiles<Walk, Rows, Vectors, Partial>(strip, columns);
}

template <int Rows = kTileRows>
void multiply(const Strip& strip) {
  if constexpr (Rows > 1) {
    if (strip.rows < Rows) return multiply<Rows - 1>(strip);
  }
  const Range whole{0, strip.columns / kTileWidth * kTileWidth}, rest{whole.end, strip.columns};
  if (size(whole) > 0) {
    if (strip.run == 1) {
      multiply_tiles<Listed, Rows, kTileVectors, Whole>(strip, whole);
    } else if (strip.pace == Step{1, kTileWidth}) {
      multiply_tiles<Runs<1, kTileWidth>, Rows, kTileVectors, Whole>(strip, whole);
    } else if (strip.pace == Step{kTileRows, kTileWidth}) {
      multiply_tiles<Runs<kTileRows, kTileWidth>, Rows, kTileVectors, Whole>(strip, whole);
    } else {
      multiply_tiles<Runs<>, Rows, kTileVectors, Whole>(strip, whole);
    }
  }
  if (size(rest) == 0) return;
  if (strip.run == 1) return multiply_narrow<Listed, Rows>(strip, rest);
  multiply_narrow<Runs<>, Rows>(strip, rest);
}

}  // namespace

TileKernel tile_kernel() { return {kLanes, kTileWidth, &multiply<>}; }

void activate_and_add(float* c, int64_t count, Activation activation, const float* addend, float* before) {
  for_each_vector(0, count, [&](int64_t i, auto lanes) HWY_ATTR {
    if (before != nullptr) lanes.store(lanes.load(c + i), before + i);
    const Vec value = functions::activated(activation, lanes.load(c + i));
    lanes.store(addend == nullptr ? value : value + lanes.load(addend + i), c + i);
  });
}

}  // namespace ringlet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ringlet::cpu {

TileKernel tile_kernel() { return RINGLET_DISPATCH(tile_kernel)(); }

void activate_and_add(float* c, int64_t count, Activation activation, const float* addend, float* before) {
  RINGLET_DISPATCH(activate_and_add)(c, count, activation, addend, before);
}

}  // namespace ringlet::cpu
#endif
