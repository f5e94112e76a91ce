// What the columns of a pixel table hold.
#pragma once

#include <ringlet/data/readers/cells.hpp>
#include <ringlet/data/readers/readers.hpp>

namespace ringlet {

struct PixelColumns {
  int64_t rows_above = 0;  // titles and headers
  size_t count = 0;
  std::vector<size_t> pixels;  // in the image's order; only one if each of its cells lists all the pixels
  std::optional<size_t> label, split;
  ImageSize size;
};

// From the header, if there is one, and the first row. Throws an InputError if the file is no pixel table.
PixelColumns find_pixel_columns(const Path& path, Reading& reading);

}  // namespace ringlet
