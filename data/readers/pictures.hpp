// A set of pictures, decoded once or whenever they are needed. A batch is the same either way.
#pragma once

#include <ringlet/data/readers/readers.hpp>

namespace ringlet {

struct Pictures {
  std::shared_ptr<const Images> images;
  std::vector<bool> skipped;
  // The one they share, else a square of the median shorter side, up to 224. RGB unless all are grey.
  ImageSize size;
  bool mixed_sizes = false;
};

// Reads every header, and decodes the pictures at once if they fit the budget. The first `training` of them
// decide the scale of deep pictures, unless the rules have one.
Pictures open_pictures(std::vector<Picture> files, size_t training, Reading& reading);

}  // namespace ringlet
