// Picture files: JPEG, PNG, BMP and WebP. The content decides which, not the name.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include <ringlet/data/dataset.hpp>
#include <ringlet/data/readers/folders.hpp>

namespace ringlet {

// By its name, or failing that by its first bytes. So a damaged picture is reported, not passed over.
bool is_picture(const Path& file);
// In `folder` and below, in the order of torchvision's ImageFolder.
std::vector<std::string> pictures_under(const Path& folder);

// Both throw an InputError that names the file and the cause.
Image read_picture(const std::string& path);
ImageSize read_picture_size(const std::string& path);

struct Pictures {
  std::shared_ptr<const Images> images;
  std::vector<bool> skipped;
  // The one they share, else a square of the median shorter side, up to 224. RGB unless all are grey.
  ImageSize size;
  bool mixed_sizes = false;
  std::vector<std::string> notices;
};

// Reads every header, and decodes the pictures at once if they fit the budget.
Pictures open_pictures(std::vector<std::string> paths, const ReadOptions& options);

}  // namespace ringlet
