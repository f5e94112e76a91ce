// The register tile: the one inner kernel behind the matrix product and all three passes of a convolution.
#pragma once

#include <cstdint>

#include <ringlet/core/options.hpp>
#include <ringlet/cpu/products/lookahead.hpp>

namespace ringlet::cpu {

inline constexpr int kTileRows = 6;
// The tile calls `Lookahead::round` once in this many steps.
inline constexpr int kStepsPerRound = 4;

// Where one term of the sum finds its operands.
struct Step {
  int64_t a, b;
};

// For each row i and column j:
//
//   c[c_rows[i] + j] = Σ a[a_rows[i] + step.a] · b[step.b + j] + bias[j] + addend[c_rows[i] + j]
//
// Rows and steps are lists of offsets. So `a` can be a matrix, its transpose, or the windows of an image
// without their padding, and is never copied to become one.
struct Tile {
  const float* a = nullptr;
  const float* b = nullptr;  // is read in whole vectors, so it must extend to a multiple of the lanes
  float* c = nullptr;
  const int64_t* a_rows = nullptr;
  const int64_t* c_rows = nullptr;
  const Step* steps = nullptr;
  int64_t depth = 0;  // the number of steps
  int rows = 0, columns = 0;
  const float* bias = nullptr;    // optional
  const float* addend = nullptr;  // optional; it may be `c`
  bool relu = false;              // comes last
  Lookahead* lookahead = nullptr;
};

// The tile of the instruction set in use.
struct TileKernel {
  int lanes;  // floats in a vector
  int width;  // the most columns that a tile may have
  void (*multiply)(const Tile& tile);
};

TileKernel tile_kernel();

// c = activation(c) + addend, where the addend is optional.
void activate_and_add(float* c, int64_t count, Activation activation, const float* addend);

// How many of the `left` rows the next tile takes. 20 rows become 5 + 5 + 5 + 5, since a tile of 2 is slow.
constexpr int next_tile_rows(int64_t left) {
  return left >= kTileRows * kTileRows ? kTileRows
                                       : static_cast<int>(divide_up(left, divide_up(left, kTileRows)));
}

// The size of the nearly equal blocks, of about `limit` at most and a multiple of `unit`, that cover `count`.
constexpr int64_t block_size(int64_t count, int64_t limit, int64_t unit = 1) {
  const int64_t units = std::max<int64_t>(divide_up(count, unit), 1);
  return divide_up(units, divide_up(units, std::max<int64_t>(limit / unit, 1))) * unit;
}

// Like `share`, with every boundary but the last on a multiple of `unit`.
constexpr Range share_in_units(int64_t count, int64_t unit, int part, int parts) {
  const Range units = share(divide_up(count, unit), part, parts);
  return {std::min(units.begin * unit, count), std::min(units.end * unit, count)};
}

}  // namespace ringlet::cpu
