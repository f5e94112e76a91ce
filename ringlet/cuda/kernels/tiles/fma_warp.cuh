// A warp's share of a tile, computed by ordinary fp32 multiply-adds.
#pragma once

#include <ringlet/cuda/kernels/tiles/pipeline.cuh>
#include <ringlet/cuda/kernels/tiles/quad_layout.cuh>

namespace ringlet::RINGLET_GPU {

// The lanes stand 4 down and 8 across, and each owns squares of 4 × 4 results, 16 rows and 32 columns apart.
// In a warp of 64 × 64 a lane does 512 multiply-adds for every 24 loads from shared memory.
template <int kWarpRows, int kWarpColumns>
class FmaWarp {
 public:
  static constexpr int kRows = kWarpRows, kColumns = kWarpColumns;
  template <int kTileRows, bool kAlongDepth>
  using Layout = QuadLayout<kTileRows, kAlongDepth>;

  template <class LayoutA, class LayoutB>
  __device__ __forceinline__ void multiply(const float* a_tile, unsigned top, const float* b_tile,
                                           unsigned left, Precision) {
    const float* a_corner = a_tile + LayoutA::offset(top + own_row(), 0);
    const float* b_corner = b_tile + LayoutB::offset(left + own_column(), 0);
    // Unrolled in full, the largest tile's loop would outgrow the instruction cache. When both operands run
    // along the depth, it has no registers to load a second set of squares into either.
    [[maybe_unused]] constexpr int kUnroll =
        kDown * kAcross > 4 && LayoutA::kAlongDepth && LayoutB::kAlongDepth ? 1 : 2;
#pragma unroll kUnroll
    for (unsigned depth = 0; depth < LayoutA::kDepth; depth += 4) {
      float b[kAcross][4][4];
#pragma unroll
      for (int j = 0; j < kAcross; ++j) LayoutB::read_square(b_corner + LayoutB::offset(32 * j, 0), b[j]);
#pragma unroll
      for (int i = 0; i < kDown; ++i) {
        float a[4][4];
        LayoutA::read_square(a_corner + LayoutA::offset(16 * i, 0), a);
#pragma unroll
        for (int j = 0; j < kAcross; ++j) multiply_squares(a, b[j], sums_[i][j]);
      }
      a_corner += LayoutA::offset(0, 4);
      b_corner += LayoutB::offset(0, 4);
    }
  }

  // Writes rows 32 · band and on.
  __device__ __forceinline__ void write(int band, const Patch<kColumns>& patch) const {
#pragma unroll
    for (int row = 0; row < 8; ++row) {
#pragma unroll
      for (int j = 0; j < kAcross; ++j) {
        store_quad(patch.at(row / 4 * 16 + own_row() + row % 4, 32 * j + own_column()),
                   sums_[2 * band + row / 4][j][row % 4]);
      }
    }
  }

 private:
  static constexpr int kDown = kRows / 16, kAcross = kColumns / 32;

  // Lanes zigzag, so that each four neighbours want only two quads of either operand, which are broadcast.
  __device__ __forceinline__ static unsigned own_row() {
    return (threadIdx.x % 2 + threadIdx.x / 16 % 2 * 2) * 4;
  }
  __device__ __forceinline__ static unsigned own_column() { return threadIdx.x / 2 % 8 * 4; }

  __device__ __forceinline__ static void multiply_squares(const float (&a)[4][4], const float (&b)[4][4],
                                                          float4 (&sums)[4]) {
#pragma unroll
    for (int depth = 0; depth < 4; ++depth) {
#pragma unroll
      for (int row = 0; row < 4; ++row) {
        sums[row].x += a[row][depth] * b[0][depth];
        sums[row].y += a[row][depth] * b[1][depth];
        sums[row].z += a[row][depth] * b[2][depth];
        sums[row].w += a[row][depth] * b[3][depth];
      }
    }
  }

  float4 sums_[kDown][kAcross][4] = {};
};

using LargeFmaTile =
    Tile<FmaWarp<64, 64>, TileShape{.warps_down = 2, .warps_across = 2, .stages = 2, .rate = 108}>;
// For convolutions, whose gathering needs the registers that the large tile would take.
using TallFmaTile =
    Tile<FmaWarp<64, 32>, TileShape{.warps_down = 2, .warps_across = 2, .stages = 3, .rate = 96}>;
using SmallFmaTile =
    Tile<FmaWarp<32, 32>, TileShape{.warps_down = 2, .warps_across = 2, .stages = 4, .rate = 84}>;
// For a batch of at most 32 rows.
using FlatFmaTile =
    Tile<FmaWarp<32, 32>, TileShape{.warps_down = 1, .warps_across = 4, .stages = 4, .rate = 80}>;

}  // namespace ringlet::RINGLET_GPU
