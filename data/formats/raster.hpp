// A picture as its file has it, and the way from there to upright, opaque bytes.
#pragma once

#include <cstdint>
#include <vector>

#include <ringlet/data/image.hpp>
#include <ringlet/data/pixel_scale.hpp>

namespace ringlet {

struct Raster {
  ImageSize size;                 // alpha is not counted among its channels
  bool has_alpha = false;         // after a pixel's other samples
  bool is_premultiplied = false;  // by alpha
  bool is_deep = false;           // of more than 8 bits
  bool may_be_grey = false;       // the format has no way to say so, and only the pixels can tell
  int orientation = 1;            // as EXIF numbers them
  float opaque = 65535;           // the alpha of deep samples
  // One of these has the samples, once they are decoded.
  std::vector<uint8_t> bytes;
  std::vector<float> deep;

  int samples_per_pixel() const { return size.channels + static_cast<int>(has_alpha); }
  bool is_turned_by(const ReadingRules& rules) const {
    return rules.applies_exif && orientation >= 2 && orientation <= 8;
  }
  ImageSize size_under(const ReadingRules& rules) const;

  // Makes room for the samples, if they fit in memory.
  void allocate();
  // Of the deep samples.
  ValueRange range() const;
};

// Deep samples follow the rules' scale, or without one their own.
Image to_image(Raster raster, const ReadingRules& rules);

}  // namespace ringlet
