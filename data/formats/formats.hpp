// One decoder for each picture format. They give the pixels that Pillow's `convert` gives: transparency is
// dropped, and neither colour profiles nor EXIF rotation are applied. Their InputErrors name no file.
#pragma once

#include <string_view>

#include <ringlet/core/error.hpp>
#include <ringlet/data/image.hpp>

namespace ringlet {

enum class Decode { size_only, pixels };

// A grey picture has one channel and any other has three.
Image decode_bmp(std::string_view content, Decode what);
Image decode_jpeg(std::string_view content, Decode what);
Image decode_png(std::string_view content, Decode what);
Image decode_webp(std::string_view content, Decode what);

// Checks the size that a header states, and then makes room for the pixels if they are wanted.
inline Image make_canvas(int channels, int64_t height, int64_t width, Decode what) {
  constexpr int64_t kMostPixels = int64_t{1} << 27;
  if (height < 1 || width < 1 || height > kMostPixels / width) {
    fail<InputError>("it has {}×{} pixels, and the limit is {}", width, height, kMostPixels);
  }
  Image image;
  image.size = {channels, static_cast<int>(height), static_cast<int>(width)};
  if (what == Decode::pixels) image.pixels.resize(image.size.bytes());
  return image;
}

}  // namespace ringlet
