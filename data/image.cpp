#include <ringlet/data/image.hpp>

#include <fmt/core.h>

#include <algorithm>

#include <ringlet/data/bytes.hpp>

namespace ringlet {

std::string ImageSize::str() const {
  return fmt::format("{}×{} {}", width, height, channels == 1 ? "grey" : "RGB");
}

Image with_channels(const ImageView& image, int channels) {
  Image converted({channels, image.size.height, image.size.width});
  const uint8_t* from = image.pixels;
  uint8_t* to = converted.pixels.data();
  const int64_t pixels = int64_t{image.size.height} * image.size.width;
  if (channels == image.size.channels) {
    std::copy_n(from, image.size.bytes(), to);
  } else if (channels == 3) {
    for (int64_t i = 0; i < pixels; ++i) std::fill_n(to + 3 * i, 3, from[i]);
  } else {
    // The luma of ITU-R 601, in 16-bit fixed point.
    for (int64_t i = 0; i < pixels; ++i, from += 3) {
      to[i] = (from[0] * 19595 + from[1] * 38470 + from[2] * 7471 + 0x8000) >> 16;
    }
  }
  return converted;
}

PackedImages::PackedImages(const ImageSize& each, int64_t how_many)
    : PackedImages(each, how_many, Bytes(each.bytes() * how_many).memory) {}

}  // namespace ringlet
