#include <ringlet/data/formats/raster.hpp>

#include <ringlet/core/memory_limit.hpp>
#include <ringlet/data/formats/formats.hpp>

namespace ringlet {
namespace {

bool is_alpha(const Raster& raster, size_t sample) {
  return raster.has_alpha && static_cast<int>(sample % raster.samples_per_pixel()) == raster.size.channels;
}

void narrow_to_bytes(Raster& raster, const ReadingRules& rules) {
  PixelScale scale = rules.deep_scale ? *rules.deep_scale : scale_for(raster.range());
  if (rules.clips_deep_grey) scale = {.bits = raster.samples_per_pixel() == 1 ? 8 : 16};
  const PixelScale alpha_scale = scale_for({.high = raster.opaque});
  raster.bytes.resize(raster.deep.size());
  for (size_t i = 0; i < raster.deep.size(); ++i) {
    raster.bytes[i] = to_byte(raster.deep[i], is_alpha(raster, i) ? alpha_scale : scale);
  }
}

// Whether all the ink has about the grey of `ground`.
bool would_vanish(const Raster& raster, int ground) {
  constexpr int kLeastContrast = 32;
  const int channels = raster.size.channels;
  for (size_t i = 0; i < raster.bytes.size(); i += channels + 1) {
    const int alpha = raster.bytes[i + channels];
    for (int channel = 0; channel < channels && alpha > 0; ++channel) {
      const int ink = raster.bytes[i + channel] * 255 / (raster.is_premultiplied ? alpha : 255);
      if (std::abs(ink - ground) >= kLeastContrast) return false;
    }
  }
  return true;
}

void remove_alpha(Raster& raster, std::optional<int> ground) {
  if (ground && would_vanish(raster, *ground)) ground = 255;
  const int channels = raster.size.channels;
  uint8_t* out = raster.bytes.data();
  for (size_t i = 0; i < raster.bytes.size(); i += channels + 1) {
    const int alpha = ground ? raster.bytes[i + channels] : 255;
    const int weight = raster.is_premultiplied ? 255 : alpha, behind = ground.value_or(0) * (255 - alpha);
    for (int channel = 0; channel < channels; ++channel) {
      *out++ = std::min((raster.bytes[i + channel] * weight + behind + 127) / 255, 255);
    }
  }
  raster.bytes.resize(raster.size.bytes());
}

Image turned(const Image& stored, int orientation, const ImageSize& size) {
  const bool swaps = orientation >= 5;
  const bool from_right = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool from_below = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Image upright(size);
  uint8_t* out = upright.pixels.data();
  for (int64_t y = 0; y < size.height; ++y) {
    for (int64_t x = 0; x < size.width; ++x) {
      int64_t row = swaps ? x : y, column = swaps ? y : x;
      if (from_below) row = stored.size.height - 1 - row;
      if (from_right) column = stored.size.width - 1 - column;
      out =
          std::copy_n(&stored.pixels[(row * stored.size.width + column) * size.channels], size.channels, out);
    }
  }
  return upright;
}

bool is_grey(const Image& image) {
  for (size_t i = 0; i < image.pixels.size(); i += 3) {
    if (image.pixels[i] != image.pixels[i + 1] || image.pixels[i] != image.pixels[i + 2]) return false;
  }
  return true;
}

}  // namespace

ImageSize checked_size(int channels, int64_t height, int64_t width) {
  constexpr int64_t kMostPixels = int64_t{1} << 27;
  if (height < 1 || width < 1 || height > kMostPixels / width) {
    fail<InputError>("it has {}×{} pixels, and the limit is {}", width, height, kMostPixels);
  }
  return {channels, static_cast<int>(height), static_cast<int>(width)};
}

ImageSize Raster::size_under(const ReadingRules& rules) const {
  return is_turned_by(rules) && orientation >= 5 ? ImageSize{size.channels, size.width, size.height} : size;
}

void Raster::allocate() {
  const int64_t count = int64_t{size.height} * size.width * samples_per_pixel();
  // A decoder's own buffer, or the turned picture, lies beside the samples.
  require_memory(static_cast<double>(count) * (is_deep ? 7 : 2), "it");
  is_deep ? deep.resize(count) : bytes.resize(count);
}

ValueRange Raster::range() const {
  ValueRange range;
  for (size_t i = 0; i < deep.size(); ++i) {
    if (!is_alpha(*this, i)) range.add(deep[i]);
  }
  return range;
}

Image to_image(Raster raster, const ReadingRules& rules) {
  if (raster.is_deep) narrow_to_bytes(raster, rules);
  if (raster.has_alpha) remove_alpha(raster, rules.ground);
  Image image;
  image.size = raster.size;
  image.pixels = std::move(raster.bytes);
  if (raster.is_turned_by(rules)) image = turned(image, raster.orientation, raster.size_under(rules));
  if (raster.may_be_grey && is_grey(image)) return with_channels(image, 1);
  return image;
}

}  // namespace ringlet
