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

}  // namespace ringlet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
