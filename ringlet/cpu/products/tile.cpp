// Multiplies one tile, with all of its sums held in vector registers.
//
// A step loads one row of b, and multiplies it by one broadcast value of a for each row of the tile. With
// AVX-512 that is 10 loads for 24 multiply-adds of 16 lanes, so the arithmetic units never wait for a load.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ringlet/cpu/products/tile.cpp"
#include <hwy/foreach_target.h>

#include <ringlet/cpu/products/tile.hpp>
#include <ringlet/cpu/simd-inl.hpp>

HWY_BEFORE_NAMESPACE();
namespace ringlet::cpu::HWY_NAMESPACE {
namespace {

// 6 × 4 sums fill most of AVX-512's 32 registers, and 6 × 2 most of the 16 that the others have.
constexpr int kTileVectors = kLanes == 16 ? 4 : 2;

// Every loop over rows or vectors is unrolled, or else the sums would live in memory.
template <int Rows, int Vectors>
struct Sums {
  Vec sums[Rows][Vectors];

  HWY_INLINE Sums(const float* bias, const Partial& last) {
#pragma GCC unroll 4
    for (int j = 0; j < Vectors; ++j) {
      const Vec start = bias == nullptr ? zeros() : load_vector(bias, j, last);
#pragma GCC unroll 6
      for (int i = 0; i < Rows; ++i) sums[i][j] = start;
    }
  }

  static HWY_INLINE Vec load_vector(const float* row, int j, const Partial& last) {
    return j + 1 < Vectors ? load(row + j * kLanes) : last.load(row + j * kLanes);
  }

  HWY_INLINE void multiply_add(const float* const (&a)[Rows], const float* b, Step step) {
    Vec b_row[Vectors];
#pragma GCC unroll 4
    for (int j = 0; j < Vectors; ++j) b_row[j] = load(b + step.b + j * kLanes);
#pragma GCC unroll 6
    for (int i = 0; i < Rows; ++i) {
      const Vec a_value = splat(a[i][step.a]);
#pragma GCC unroll 4
      for (int j = 0; j < Vectors; ++j) sums[i][j] = hn::MulAdd(a_value, b_row[j], sums[i][j]);
    }
  }

  HWY_INLINE void add(const float* addend, const int64_t* rows, const Partial& last) {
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

  HWY_INLINE void write(float* c, const int64_t* rows, const Partial& last) const {
#pragma GCC unroll 6
    for (int i = 0; i < Rows; ++i) {
      float* row = c + rows[i];
#pragma GCC unroll 4
      for (int j = 0; j + 1 < Vectors; ++j) store(sums[i][j], row + j * kLanes);
      // A masked store is slow on some processors, even with a full mask.
      if (last.count == kLanes) {
        store(sums[i][Vectors - 1], row + (Vectors - 1) * kLanes);
      } else {
        last.store(sums[i][Vectors - 1], row + (Vectors - 1) * kLanes);
      }
    }
  }
};

template <int Rows, int Vectors>
void multiply_fixed(const Tile& tile) {
  const int last_lanes = tile.columns - (Vectors - 1) * kLanes;
  Sums<Rows, Vectors> sums(tile.bias, Partial(last_lanes));
  const float* a[Rows];
#pragma GCC unroll 6
  for (int i = 0; i < Rows; ++i) a[i] = tile.a + tile.a_rows[i];
  const float* const b = tile.b;
  const Step* step = tile.steps;
  const Step* const end = step + tile.depth;

  if (tile.lookahead != nullptr && tile.lookahead->wanted_within(tile.depth / kStepsPerRound)) {
    for (; end - step >= kStepsPerRound; step += kStepsPerRound) {
      tile.lookahead->round();
#pragma GCC unroll 4
      for (int s = 0; s < kStepsPerRound; ++s) sums.multiply_add(a, b, step[s]);
    }
  }
  for (; step != end; ++step) sums.multiply_add(a, b, *step);

  const Partial last(last_lanes);
  if (tile.addend != nullptr) sums.add(tile.addend, tile.c_rows, last);
  if (tile.relu) sums.rectify();
  sums.write(tile.c, tile.c_rows, last);
}

using Multiply = void (*)(const Tile&);

template <int... Index>
constexpr std::array<Multiply, sizeof...(Index)> all_sizes(std::integer_sequence<int, Index...>) {
  return {&multiply_fixed<Index / kTileVectors + 1, Index % kTileVectors + 1>...};
}

void multiply(const Tile& tile) {
  static constexpr auto kBySize = all_sizes(std::make_integer_sequence<int, kTileRows * kTileVectors>());
  kBySize[(tile.rows - 1) * kTileVectors + (tile.columns - 1) / kLanes](tile);
}

}  // namespace

TileKernel tile_kernel() { return {kLanes, kLanes * kTileVectors, &multiply}; }

void activate_and_add(float* c, int64_t count, Activation activation, const float* addend) {
  for_each_vector(0, count, [&](int64_t i, auto lanes) HWY_ATTR {
    const Vec value = activated(activation, lanes.load(c + i));
    lanes.store(addend == nullptr ? value : value + lanes.load(addend + i), c + i);
  });
}

}  // namespace ringlet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ringlet::cpu {

HWY_EXPORT(tile_kernel);
TileKernel tile_kernel() { return HWY_DYNAMIC_DISPATCH(tile_kernel)(); }

HWY_EXPORT(activate_and_add);
void activate_and_add(float* c, int64_t count, Activation activation, const float* addend) {
  HWY_DYNAMIC_DISPATCH(activate_and_add)(c, count, activation, addend);
}

}  // namespace ringlet::cpu
#endif
