// Work on lanes other than float arithmetic: bytes, random bits and transposition.
#if defined(RINGLET_CPU_KERNELS_LANES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef RINGLET_CPU_KERNELS_LANES_INL
#undef RINGLET_CPU_KERNELS_LANES_INL
#else
#define RINGLET_CPU_KERNELS_LANES_INL
#endif

#include <cstring>

#include <ringlet/core/hash.hpp>
#include <ringlet/cpu/simd-inl.hpp>

HWY_BEFORE_NAMESPACE();
namespace ringlet::cpu::HWY_NAMESPACE {

using Ints = hn::RebindToSigned<Floats>;
using Words = hn::RebindToUnsigned<Floats>;
using Bytes = hn::Rebind<uint8_t, Floats>;
using IntVec = hn::Vec<Ints>;
using WordVec = hn::Vec<Words>;
inline constexpr Ints kInts;
inline constexpr Words kWords;
inline constexpr Bytes kBytes;

HWY_INLINE IntVec load_bytes(const uint8_t* from, Whole /*lanes*/) {
  return hn::PromoteTo(kInts, hn::LoadU(kBytes, from));
}

HWY_INLINE IntVec load_bytes(const uint8_t* from, const Partial& lanes) {
  uint8_t bytes[kLanes] = {};
  std::memcpy(bytes, from, std::min(lanes.count, kLanes));
  return load_bytes(bytes, Whole{});
}

HWY_INLINE void store_bytes(IntVec value, uint8_t* to, Whole /*lanes*/) {
  hn::StoreU(hn::U8FromU32(hn::BitCast(kWords, value)), kBytes, to);
}

HWY_INLINE void store_bytes(IntVec value, uint8_t* to, const Partial& lanes) {
  uint8_t bytes[kLanes];
  store_bytes(value, bytes, Whole{});
  std::memcpy(to, bytes, std::min(lanes.count, kLanes));
}

// The factors of dropout, `mask.scale` or 0. This is `draw` of hash.hpp in every lane, where `spread` stands
// for (counter + 1) · kGoldenRatio, which a loop can step by addition.
HWY_INLINE Vec dropout_factors(const DropoutMask& mask, WordVec keys, WordVec spread) {
  WordVec bits = keys ^ spread;
  bits = hn::Mul(bits ^ hn::ShiftRight<16>(bits), hn::Set(kWords, kMixFirst));
  bits = hn::Mul(bits ^ hn::ShiftRight<15>(bits), hn::Set(kWords, kMixSecond));
  bits = bits ^ hn::ShiftRight<16>(bits);
  return hn::IfThenZeroElse(hn::RebindMask(kFloats, bits < hn::Set(kWords, mask.threshold)),
                            splat(mask.scale));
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

// to[column, row] = from[row, column], for a block small enough to stay in the cache. Unlike the products'
// `transpose_block` it needs no masked stores, which would be most of the work on three channels.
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
