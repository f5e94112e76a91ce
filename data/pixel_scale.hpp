// From values that are not bytes to bytes: in arrays, and in pictures of more than 8 bits.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string>

#include <ringlet/data/reading_rules.hpp>

namespace ringlet {

inline constexpr PixelScale kBytes{}, kFractions{.high = 1};

// What some finite values span. It always takes in 0 and 1.
struct ValueRange {
  double low = 0, high = 1;
  bool whole = true;

  void add(double value) { add({value, value, value == std::floor(value)}); }
  void add(const ValueRange& other) {
    *this = {std::min(low, other.low), std::max(high, other.high), whole && other.whole};
  }
};

// Fractions of 1, bytes, or whole numbers of as many bits as they use. Any other range is stretched.
PixelScale scale_for(const ValueRange& range);
bool covers(const PixelScale& scale, const ValueRange& range);
// As in "of 12 bits" or "from -1 to 1".
std::string describe(const PixelScale& scale);

// What lies outside the scale becomes black or white.
inline uint8_t to_byte(double value, const PixelScale& scale) {
  if (scale.bits > 0) {
    return static_cast<uint8_t>(
        std::clamp(value / static_cast<double>(1ULL << (scale.bits - 8)), 0.0, 255.0));
  }
  return std::lround(std::clamp((value - scale.low) / (scale.high - scale.low) * 255, 0.0, 255.0));
}

}  // namespace ringlet
