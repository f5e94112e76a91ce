// The vector copies and transpositions that fill panels.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ringlet/cpu/products/pack.cpp"
#include <hwy/foreach_target.h>

#include <cstring>

#include <ringlet/cpu/dispatch.hpp>
#include <ringlet/cpu/products/pack.hpp>
#include <ringlet/cpu/products/tile.hpp>
#include <ringlet/cpu/transpose-inl.hpp>

HWY_BEFORE_NAMESPACE();
namespace ringlet::cpu::HWY_NAMESPACE {
namespace {

// Deals out one row to the panels. A tile is two vectors wide, or four, so most of it goes in pairs.
HWY_INLINE void pack_row(const float* from, int64_t columns, const Panels& to, float* row) {
  int64_t first = 0;
  for (; first + to.width <= columns; first += to.width, row += to.stride) {
    for (int64_t j = 0; j < to.width; j += int64_t{2} * kLanes) {
      store(load(from + first + j), row + j);
      store(load(from + first + j + kLanes), row + j + kLanes);
    }
  }
  for_each_vector(first, columns,
                  [&](int64_t j, auto lanes) HWY_ATTR { store(lanes.load(from + j), row + j - first); });
}

}  // namespace

void pack_panels(const float* from, int64_t stride, int64_t depth, int64_t columns, const Panels& panels) {
  const Panels to = panels;
  for (int64_t k = 0; k < depth; ++k) pack_row(from + k * stride, columns, to, to.data + k * to.width);
}

void pack_panels_transposed(const float* from, int64_t stride, int64_t depth, int64_t columns,
                            const Panels& to) {
  for_each_vector(0, columns, [&](int64_t j, auto rows) HWY_ATTR {
    float* band = to.data + j / to.width * to.stride + j % to.width;
    transpose_band(from + j * stride, stride, rows, depth, band, to.width, Whole{});
  });
}

void gather_panels(const float* from, const int64_t* rows, int64_t depth, int64_t columns,
                   const Panels& panels) {
  const Panels to = panels;
  for (int64_t k = 0; k < depth; ++k) pack_row(from + rows[k], columns, to, to.data + k * to.width);
}

void transpose_block(const float* from, int64_t from_stride, int64_t rows, int64_t columns, float* to,
                     int64_t to_stride) {
  for_each_vector(0, rows, [&](int64_t i, auto band) HWY_ATTR {
    transpose_band(from + i * from_stride, from_stride, band, columns, to + i, to_stride, band);
  });
}

}  // namespace ringlet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ringlet::cpu {

void pack_panels(const float* from, int64_t stride, int64_t depth, int64_t columns, const Panels& to) {
  RINGLET_DISPATCH(pack_panels)(from, stride, depth, columns, to);
}

void pack_panels_transposed(const float* from, int64_t stride, int64_t depth, int64_t columns,
                            const Panels& to) {
  RINGLET_DISPATCH(pack_panels_transposed)(from, stride, depth, columns, to);
}

void gather_panels(const float* from, const int64_t* rows, int64_t depth, int64_t columns, const Panels& to) {
  RINGLET_DISPATCH(gather_panels)(from, rows, depth, columns, to);
}

void pack_strips(const float* from, int64_t stride, int64_t depth, int64_t rows, float* to, int64_t pitch) {
  constexpr int64_t kStreams = 8;  // rows of the source that are read side by side
  for (int64_t begin = 0; begin < depth; begin += kStreams) {
    const int64_t end = std::min(begin + kStreams, depth);
    int64_t row = 0;
    for (; row + kTileRows <= rows; row += kTileRows) {
      for (int64_t k = begin; k < end; ++k) {
        std::memcpy(to + row * pitch + k * kTileRows, from + k * stride + row, kTileRows * sizeof(float));
      }
    }
    for (int64_t k = begin; k < end && row < rows; ++k) {
      std::copy_n(from + k * stride + row, rows - row, to + row * pitch + k * kTileRows);
    }
  }
}

void transpose_block(const float* from, int64_t from_stride, int64_t rows, int64_t columns, float* to,
                     int64_t to_stride) {
  RINGLET_DISPATCH(transpose_block)(from, from_stride, rows, columns, to, to_stride);
}

}  // namespace ringlet::cpu
#endif
