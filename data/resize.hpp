// Antialiased resizing that gives the same bytes as Pillow's.
#pragma once

#include <cstdint>

#include <ringlet/data/image.hpp>

namespace ringlet {

enum class Interpolation { bilinear, bicubic };

struct Interval {
  int start = 0, length = 0;
};

// Along one axis: `source` is stretched to `length` pixels, of which `kept` are wanted, from `skipped` on.
struct Stretch {
  Interval source;
  int64_t length = 0, skipped = 0;
  int kept = 0;
};

Image resize(const ImageView& image, const Stretch& rows, const Stretch& columns,
             Interpolation interpolation);

}  // namespace ringlet
