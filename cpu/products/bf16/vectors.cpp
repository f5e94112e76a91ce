// The portable engine, and the steps around any engine's tile.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ringlet/cpu/products/bf16/vectors.cpp"
#include <hwy/foreach_target.h>

#include <ringlet/cpu/dispatch.hpp>
#include <ringlet/cpu/kernels/functions-inl.hpp>
#include <ringlet/cpu/kernels/lanes-inl.hpp>
#include <ringlet/cpu/products/bf16/engine.hpp>
#include <ringlet/cpu/products/bf16/vectors.hpp>

HWY_BEFORE_NAMESPACE();
namespace ringlet::cpu::HWY_NAMESPACE {
namespace {

using bf16::kPitch;
using bf16::kSide;
using bf16::kTileSize;

// A pair is one word, and each of its halves becomes a float by one shift or mask.
struct Pairs {
  HWY_INLINE explicit Pairs(WordVec words)
      : even(hn::BitCast(kFloats, hn::ShiftLeft<16>(words))),
        odd(hn::BitCast(kFloats, words & hn::Set(kWords, 0xffff0000U))) {}
  Vec even, odd;
};

void multiply_pairs(const bf16::TileProduct& product) {
  constexpr int kRows = 4;
  for (int top = 0; top < product.rows; top += kRows) {
    for (int left = 0; left < kSide; left += 2 * kLanes) {
      float* const out = product.sums + top * kSide + left;
      Vec sums[2 * kRows];
#pragma GCC unroll 8
      for (int i = 0; i < 2 * kRows; ++i)
        sums[i] = product.adds ? load(out + i / 2 * kSide + i % 2 * kLanes) : zeros();
      for (uint32_t rest = product.chunks; rest != 0; rest &= rest - 1) {
        const int chunk = __builtin_ctz(rest);
        const Bfloat16* a = product.a + top * kPitch + chunk * kSide;
        const auto* b = reinterpret_cast<const uint32_t*>(product.b + chunk * kTileSize) + left;
        for (int k = 0; k < kSide; k += 2, b += kSide) {
          const Pairs first(hn::LoadU(kWords, b)), second(hn::LoadU(kWords, b + kLanes));
#pragma GCC unroll 4
          for (int i = 0; i < kRows; ++i) {
            uint32_t word;
            std::memcpy(&word, a + i * kPitch + k, sizeof word);
            const Pairs pair(hn::Set(kWords, word));
            sums[2 * i] = hn::MulAdd(pair.odd, first.odd, hn::MulAdd(pair.even, first.even, sums[2 * i]));
            sums[2 * i + 1] =
                hn::MulAdd(pair.odd, second.odd, hn::MulAdd(pair.even, second.even, sums[2 * i + 1]));
          }
        }
      }
#pragma GCC unroll 8
      for (int i = 0; i < 2 * kRows; ++i) store(sums[i], out + i / 2 * kSide + i % 2 * kLanes);
    }
  }
}

constexpr hn::ScalableTag<uint16_t> kBits;
constexpr int kBitLanes = hn::MaxLanes(kBits);

void copy_rows(const Bfloat16* from, const int64_t* starts, int64_t rows, int64_t count, Bfloat16* to,
               int64_t pitch) {
  const int64_t whole = count / kBitLanes * kBitLanes;
  for (int64_t row = 0; row < rows; ++row, to += pitch) {
    const Bfloat16* const line = from + starts[row];
    for (int64_t i = 0; i < whole; i += kBitLanes)
      hn::StoreU(hn::LoadU(kBits, &line[i].bits), kBits, &to[i].bits);
    if (whole == count) continue;
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
    const auto rest = hn::FirstN(kBits, count - whole);
    hn::BlendedStore(hn::MaskedLoad(rest, kBits, &line[whole].bits), rest, kBits, &to[whole].bits);
#else
    std::copy(line + whole, line + count, to + whole);
#endif
  }
}

void clear_tile(Bfloat16* tile, int64_t pitch) {
  for (int row = 0; row < kSide; ++row, tile += pitch) {
    for (int i = 0; i < kSide; i += kBitLanes) hn::StoreU(hn::Zero(kBits), kBits, &tile[i].bits);
  }
}

void pair_rows(const Bfloat16* from, int64_t pitch, Bfloat16* to) {
  const auto words_at = [](const Bfloat16* at)
                            HWY_ATTR { return hn::PromoteTo(kWords, hn::LoadU(kHalves, &at->bits)); };
  auto* pairs = reinterpret_cast<uint32_t*>(to);
  for (int row = 0; row < kSide; row += 2, from += 2 * pitch, pairs += kSide) {
    for (int i = 0; i < kSide; i += kLanes) {
      hn::StoreU(words_at(from + i) | hn::ShiftLeft<16>(words_at(from + pitch + i)), kWords, pairs + i);
    }
  }
}

// Plain results fill the tile, and have at most a bias and a ReLU.
template <class T, bool kIsPlain>
HWY_INLINE void store_rows(const float* sums, const int64_t* offsets, int rows, int64_t column, int columns,
                           const bf16::Results results) {
  for (int row = 0; row < rows; ++row, sums += kSide) {
    const int64_t start = offsets[row] + column;
    const auto finish = [&](int64_t i, auto lanes) HWY_ATTR {
      Vec value = load(sums + i);
      if (results.bias != nullptr) value += lanes.load(results.bias + column + i);
      if constexpr (kIsPlain) {
        if (results.activation == Activation::relu) value = relu(value);
      } else {
        if (results.preactivation) lanes.store(value, results.preactivation.as<T>() + start + i);
        value = functions::activated(results.activation, value);
        if (results.addend) value += lanes.load(results.addend.as<T>() + start + i);
      }
      lanes.store(value, results.c.as<T>() + start + i);
    };
    if constexpr (kIsPlain) {
#pragma GCC unroll 4
      for (int i = 0; i < kSide; i += kLanes) finish(i, Whole{});
    } else {
      for_each_vector(0, columns, finish);
    }
  }
}

HWY_FLATTEN void store_tile(const float* sums, const int64_t* offsets, int rows, int64_t column, int columns,
                            const bf16::Results& results) {
  const bool is_plain = columns == kSide && !results.preactivation && !results.addend &&
                        (results.activation == Activation::none || results.activation == Activation::relu);
  with_type(results.c.dtype, [&]<class T>() HWY_ATTR {
    is_plain ? store_rows<T, true>(sums, offsets, rows, column, columns, results)
             : store_rows<T, false>(sums, offsets, rows, column, columns, results);
  });
}

}  // namespace
}  // namespace ringlet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ringlet::cpu {

const bf16::Engine bf16::kPortable{
    "portable", [](const bf16::TileProduct& product) { RINGLET_DISPATCH(multiply_pairs)(product); }};

void bf16::copy_rows(const Bfloat16* from, const int64_t* starts, int64_t rows, int64_t count, Bfloat16* to,
                     int64_t pitch) {
  RINGLET_DISPATCH(copy_rows)(from, starts, rows, count, to, pitch);
}

void bf16::clear_tile(Bfloat16* tile, int64_t pitch) { RINGLET_DISPATCH(clear_tile)(tile, pitch); }

void bf16::pair_rows(const Bfloat16* from, int64_t pitch, Bfloat16* to) {
  RINGLET_DISPATCH(pair_rows)(from, pitch, to);
}

void bf16::store_tile(const float* sums, const int64_t* offsets, int rows, int64_t column, int columns,
                      const Results& results) {
  RINGLET_DISPATCH(store_tile)(sums, offsets, rows, column, columns, results);
}

void bf16::prefetch_tile(const int64_t* offsets, int rows, int64_t column, const Results& results) {
  const int64_t bytes = results.c.is_bf16() ? 2 : 4;
  for (const void* array :
       std::initializer_list<const void*>{results.addend.data, results.c.data, results.preactivation.data}) {
    for (int row = 0; row < rows && array != nullptr; ++row) {
      const char* const first = static_cast<const char*>(array) + (offsets[row] + column) * bytes;
      for (int64_t i = 0; i < kSide * bytes; i += 64) __builtin_prefetch(first + i);
    }
  }
}

}  // namespace ringlet::cpu
#endif
