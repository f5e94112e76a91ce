// How a tile of floats lies in shared memory, so that neither its copy nor its use has a bank conflict.
#pragma once

#include <ringlet/cuda/kernels/rung.cuh>

namespace ringlet::RINGLET_GPU {

// cp.async cannot transpose, so a tile keeps the direction that it has in global memory. Either way, a thread
// reads it in squares of 4 rows by 4 depths, with four 16-byte loads.
//
// Shared memory serves such loads 8 lanes at a time, and at full speed only if their quads lie in different
// eighths of a 128-byte line. Lanes whose squares are 4 rows or 4 depths apart would all hit the same eighth.
// So the quads of each line are shuffled by an XOR with the square's number. Unlike padding, that costs no
// memory, and a line that is copied in whole stays one line.
template <int kTileRows, bool kAlongDepth>
struct QuadLayout {
  static constexpr int kRows = kTileRows, kDepth = 16;

  __device__ __forceinline__ static unsigned offset(unsigned row, unsigned depth) {
    return kAlongDepth ? (row * kDepth + depth) ^ (row & 28) : depth * kRows + (row ^ (depth & 12));
  }

  // square[r][d] = element (band + row + r, depth + d). The pattern repeats with each `band` of 32 rows.
  __device__ __forceinline__ static void read_square(const float* tile, unsigned band, unsigned row,
                                                     unsigned depth, float (&square)[4][4]) {
    const float* start = tile + (kAlongDepth ? band * kDepth : band);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if constexpr (kAlongDepth) {
        const float4 quad = load_quad(start + offset(row + i % 2, depth) + i / 2 * 2 * kDepth);
        square[i][0] = quad.x, square[i][1] = quad.y, square[i][2] = quad.z, square[i][3] = quad.w;
      } else {
        const float4 quad = load_quad(start + offset(row, depth) + i * kRows);
        square[0][i] = quad.x, square[1][i] = quad.y, square[2][i] = quad.z, square[3][i] = quad.w;
      }
    }
  }
};

}  // namespace ringlet::RINGLET_GPU
