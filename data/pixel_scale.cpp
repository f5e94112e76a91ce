#include <ringlet/data/pixel_scale.hpp>

#include <fmt/core.h>

namespace ringlet {

PixelScale scale_for(const ValueRange& range) {
  if (range.low == 0 && range.high == 1) return kFractions;
  if (range.low == 0 && range.high <= 255) return kBytes;
  if (range.low == 0 && range.whole && range.high < 0x1p64) return {.bits = std::ilogb(range.high) + 1};
  return {.low = range.low, .high = range.high};
}

bool covers(const PixelScale& scale, const ValueRange& range) {
  if (scale.bits > 0) return range.low == 0 && range.high < std::ldexp(1, scale.bits);
  return range.low >= scale.low && range.high <= scale.high;
}

std::string describe(const PixelScale& scale) {
  return scale.bits > 0 ? fmt::format("of {} bits", scale.bits)
                        : fmt::format("from {:g} to {:g}", scale.low, scale.high);
}

}  // namespace ringlet
