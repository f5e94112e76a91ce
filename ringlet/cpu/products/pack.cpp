// The vector copies and transpositions that fill panels.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ringlet/cpu/products/pack.cpp"
#include <hwy/foreach_target.h>

#include <ringlet/cpu/products/pack.hpp>
#include <ringlet/cpu/simd-inl.hpp>

HWY_BEFORE_NAMESPACE();
namespace ringlet::cpu::HWY_NAMESPACE {
namespace {

HWY_INLINE void copy_padded(const float* from, int64_t count, float* to) {
  for_each_vector(0, count, [&](int64_t j, auto lanes) HWY_ATTR { store(lanes.load(from + j), to + j); });
}

// Moving the even elements of a square to its front and the odd ones to its back rotates the bits of every
// index by one. After log2(kLanes) such rounds, the bits of the row and of the column have changed places.
HWY_INLINE void transpose_square([[maybe_unused]] Vec (&square)[kLanes]) {
#if HWY_TARGET != HWY_SCALAR
#pragma GCC unroll 4
  for (int round = 1; round < kLanes; round *= 2) {
    Vec moved[kLanes];
#pragma GCC unroll 8
    for (int i = 0; i < kLanes / 2; ++i) {
      moved[i] = hn::ConcatEven(kFloats, square[2 * i + 1], square[2 * i]);
      moved[i + kLanes / 2] = hn::ConcatOdd(kFloats, square[2 * i + 1], square[2 * i]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < kLanes; ++i) square[i] = moved[i];
  }
#endif
}

// Transposes up to kLanes rows. Each of the `columns` results has `written` lanes, with zeros after `rows`.
template <class Rows, class Written>
HWY_INLINE void transpose_band(const float* from, int64_t from_stride, Rows rows, int64_t columns, float* to,
                               int64_t to_stride, Written written) {
  for_each_vector(0, columns, [&](int64_t j, auto lanes) HWY_ATTR {
    Vec square[kLanes];
    const float* source = from + j;
#pragma GCC unroll 16
    for (int i = 0; i < kLanes; ++i)
      square[i] = i < rows.count ? lanes.load(source + i * from_stride) : zeros();
    transpose_square(square);
    float* target = to + j * to_stride;
#pragma GCC unroll 16
    for (int i = 0; i < kLanes; ++i) {
      if (i < lanes.count) written.store(square[i], target + i * to_stride);
    }
  });
}

}  // namespace

void pack_panels(const float* from, int64_t stride, int64_t depth, int64_t columns, const Panels& panels) {
  const Panels to = panels;
  for (int64_t k = 0; k < depth; ++k) {
    float* row = to.data + k * to.width;
    for (int64_t j = 0; j < columns; j += to.width, row += to.stride) {
      copy_padded(from + k * stride + j, std::min<int64_t>(to.width, columns - j), row);
    }
  }
}

void pack_panels_transposed(const float* from, int64_t stride, int64_t depth, int64_t columns,
                            const Panels& to) {
  for_each_vector(0, columns, [&](int64_t j, auto rows) HWY_ATTR {
    float* band = to.data + j / to.width * to.stride + j % to.width;
    transpose_band(from + j * stride, stride, rows, depth, band, to.width, Whole{});
  });
}

void gather_panel(const float* from, const int64_t* rows, int64_t depth, int columns, const Panels& panels) {
  const Panels to = panels;
  for (int64_t k = 0; k < depth; ++k) copy_padded(from + rows[k], columns, to.data + k * to.width);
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

HWY_EXPORT(pack_panels);
void pack_panels(const float* from, int64_t stride, int64_t depth, int64_t columns, const Panels& to) {
  HWY_DYNAMIC_DISPATCH(pack_panels)(from, stride, depth, columns, to);
}

HWY_EXPORT(pack_panels_transposed);
void pack_panels_transposed(const float* from, int64_t stride, int64_t depth, int64_t columns,
                            const Panels& to) {
  HWY_DYNAMIC_DISPATCH(pack_panels_transposed)(from, stride, depth, columns, to);
}

HWY_EXPORT(gather_panel);
void gather_panel(const float* from, const int64_t* rows, int64_t depth, int columns, const Panels& to) {
  HWY_DYNAMIC_DISPATCH(gather_panel)(from, rows, depth, columns, to);
}

HWY_EXPORT(transpose_block);
void transpose_block(const float* from, int64_t from_stride, int64_t rows, int64_t columns, float* to,
                     int64_t to_stride) {
  HWY_DYNAMIC_DISPATCH(transpose_block)(from, from_stride, rows, columns, to, to_stride);
}

}  // namespace ringlet::cpu
#endif
