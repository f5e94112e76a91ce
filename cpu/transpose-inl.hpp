// Transposing blocks of floats, in squares that fit the registers.
#if defined(RINGLET_CPU_TRANSPOSE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef RINGLET_CPU_TRANSPOSE_INL
#undef RINGLET_CPU_TRANSPOSE_INL
#else
#define RINGLET_CPU_TRANSPOSE_INL
#endif

#include <ringlet/cpu/simd-inl.hpp>

HWY_BEFORE_NAMESPACE();
namespace ringlet::cpu::HWY_NAMESPACE {

HWY_INLINE void transpose_square([[maybe_unused]] Vec (&square)[kLanes]) {
#if HWY_TARGET == HWY_AVX2
  // Shuffles that cross the halves of a vector are slow, so the quarters are transposed where they lie, by
  // two rounds of interleaving, and only then change places.
  Vec quarters[kLanes];
#pragma GCC unroll 2
  for (int i = 0; i < kLanes; i += 4) {
    const Vec even_low = hn::InterleaveLower(kFloats, square[i], square[i + 2]);
    const Vec even_high = hn::InterleaveUpper(kFloats, square[i], square[i + 2]);
    const Vec odd_low = hn::InterleaveLower(kFloats, square[i + 1], square[i + 3]);
    const Vec odd_high = hn::InterleaveUpper(kFloats, square[i + 1], square[i + 3]);
    quarters[i] = hn::InterleaveLower(kFloats, even_low, odd_low);
    quarters[i + 1] = hn::InterleaveUpper(kFloats, even_low, odd_low);
    quarters[i + 2] = hn::InterleaveLower(kFloats, even_high, odd_high);
    quarters[i + 3] = hn::InterleaveUpper(kFloats, even_high, odd_high);
  }
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) {
    square[i] = hn::ConcatLowerLower(kFloats, quarters[i + 4], quarters[i]);
    square[i + 4] = hn::ConcatUpperUpper(kFloats, quarters[i + 4], quarters[i]);
  }
#elif HWY_TARGET != HWY_SCALAR
  // Moving the even elements of a square to its front and the odd ones to its back rotates the bits of every
  // index by one. After log2(kLanes) such rounds, the bits of the row and of the column have changed places.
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
  for_each_vector(0, columns, [=](int64_t j, auto lanes) HWY_ATTR {
    Vec square[kLanes];
    const float* source = from + j;
#pragma GCC unroll 16
    for (int i = 0; i < kLanes; ++i) {
      square[i] = i < rows.count ? lanes.load(source + i * from_stride) : zeros();
    }
    transpose_square(square);
    const int64_t pitch = to_stride;  // a copy, which no store can change
    float* target = to + j * pitch;
#pragma GCC unroll 16
    for (int i = 0; i < kLanes; ++i) {
      if (i < lanes.count) written.store(square[i], target + i * pitch);
    }
  });
}

#if HWY_TARGET == HWY_SCALAR
inline constexpr int kSquare = 1;

HWY_INLINE void transpose_square(const float* from, int64_t /*from_pitch*/, float* to, int64_t /*to_pitch*/) {
  *to = *from;
}
#else
inline constexpr int kSquare = 4;

// Two rounds of interleaving turn four rows into four columns.
HWY_INLINE void transpose_square(const float* from, int64_t from_pitch, float* to, int64_t to_pitch) {
  const hn::Full128<float> four;
  const auto a = hn::LoadU(four, from);
  const auto b = hn::LoadU(four, from + from_pitch);
  const auto c = hn::LoadU(four, from + 2 * from_pitch);
  const auto d = hn::LoadU(four, from + 3 * from_pitch);
  const auto ac_low = hn::InterleaveLower(four, a, c);
  const auto ac_high = hn::InterleaveUpper(four, a, c);
  const auto bd_low = hn::InterleaveLower(four, b, d);
  const auto bd_high = hn::InterleaveUpper(four, b, d);
  hn::StoreU(hn::InterleaveLower(four, ac_low, bd_low), four, to);
  hn::StoreU(hn::InterleaveUpper(four, ac_low, bd_low), four, to + to_pitch);
  hn::StoreU(hn::InterleaveLower(four, ac_high, bd_high), four, to + 2 * to_pitch);
  hn::StoreU(hn::InterleaveUpper(four, ac_high, bd_high), four, to + 3 * to_pitch);
}
#endif

// to[column, row] = from[row, column], for a block small enough to stay in the cache. Unlike
// `transpose_band` it needs no masked stores, which would be most of the work on three channels.
inline void transpose_in_squares(const float* from, int64_t from_pitch, int64_t rows, int64_t columns,
                                 float* to, int64_t to_pitch) {
  const int64_t square_rows = rows / kSquare * kSquare;
  const int64_t square_columns = columns / kSquare * kSquare;
  for (int64_t column = 0; column < square_columns; column += kSquare) {
    for (int64_t row = 0; row < square_rows; row += kSquare) {
      transpose_square(from + row * from_pitch + column, from_pitch, to + column * to_pitch + row, to_pitch);
    }
  }
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = row < square_rows ? square_columns : 0; column < columns; ++column) {
      to[column * to_pitch + row] = from[row * from_pitch + column];
    }
  }
}

}  // namespace ringlet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
