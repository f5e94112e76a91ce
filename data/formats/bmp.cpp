#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_STATIC
#define STBI_ONLY_BMP
#define STBI_NO_STDIO
#define STBI_NO_LINEAR
#pragma GCC diagnostic ignored "-Wunused-function"
#include <stb/stb_image.h>

#include <algorithm>
#include <cstring>
#include <limits>
#include <memory>

#include <ringlet/core/error.hpp>
#include <ringlet/data/formats/formats.hpp>

namespace ringlet {
namespace {

template <class T>
T field(std::string_view content, size_t offset) {
  T value = 0;
  if (offset + sizeof(T) <= content.size()) std::memcpy(&value, content.data() + offset, sizeof(T));
  return value;
}

int pixel_bits(std::string_view content) {
  return field<uint16_t>(content, field<uint32_t>(content, 14) == 12 ? 24 : 28);  // 12 is OS/2's header
}

// stb would fill the rest of a cut file with black.
bool is_whole(std::string_view content, const ImageSize& size) {
  const auto first_pixel = field<uint32_t>(content, 10);
  const int64_t row_bits = int64_t{size.width} * pixel_bits(content);
  const int64_t padded_row = (row_bits + 31) / 32 * 4;
  return std::ssize(content) >= first_pixel + (size.height - 1) * padded_row + (row_bits + 7) / 8;
}

}  // namespace

Raster decode_bmp(std::string_view content, Decode what) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(content.data());
  const auto length = static_cast<int>(std::min<size_t>(content.size(), std::numeric_limits<int>::max()));
  int width = 0, height = 0, channels = 0;
  if (stbi_info_from_memory(bytes, length, &width, &height, &channels) == 0) {
    fail<InputError>("it is a BMP that is damaged or compressed");
  }
  // A negative height means that the top row comes first.
  Raster raster{.size = checked_size(3, std::abs(int64_t{height}), width),
                .has_alpha = channels == 4,
                .may_be_grey = pixel_bits(content) <= 8};
  if (what == Decode::header) return raster;
  if (!is_whole(content, raster.size)) fail<InputError>("it is a BMP that is cut short");
  raster.allocate();
  const std::unique_ptr<uint8_t, decltype(&stbi_image_free)> decoded(
      stbi_load_from_memory(bytes, length, &width, &height, &channels, raster.samples_per_pixel()),
      stbi_image_free);
  if (!decoded) fail<InputError>("it is a damaged BMP ({})", stbi_failure_reason());
  std::copy_n(decoded.get(), raster.bytes.size(), raster.bytes.begin());
  return raster;
}

}  // namespace ringlet
