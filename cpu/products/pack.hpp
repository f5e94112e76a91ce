// Copies operands into the order in which the tile reads them.
//
// A panel holds `TileKernel::width` columns of b, row after row, so the tile reads it as one aligned stream.
// Rows of the matrix itself are often a multiple of 4 KiB apart, and would compete for the same cache sets.
#pragma once

#include <cstdint>

namespace ringlet::cpu {

struct Panels {
  float* data;
  int width;
  int64_t stride;  // from one panel to the next
};

// Packs from[k · stride + j] for k < depth and j < columns. A last, partial vector is filled with zeros.
void pack_panels(const float* from, int64_t stride, int64_t depth, int64_t columns, const Panels& to);
// Likewise from[j · stride + k].
void pack_panels_transposed(const float* from, int64_t stride, int64_t depth, int64_t columns,
                            const Panels& to);
// Likewise from[rows[k] + j].
void gather_panels(const float* from, const int64_t* rows, int64_t depth, int64_t columns, const Panels& to);

// Packs from[k · stride + i] for k < depth and i < rows, the columns of a transposed a, as strips of [depth,
// kTileRows]. The strip that starts at row i goes to to + i · pitch.
void pack_strips(const float* from, int64_t stride, int64_t depth, int64_t rows, float* to, int64_t pitch);

// to[j · to_stride + i] = from[i · from_stride + j]
void transpose_block(const float* from, int64_t from_stride, int64_t rows, int64_t columns, float* to,
                     int64_t to_stride);

}  // namespace ringlet::cpu
