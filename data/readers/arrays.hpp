// Arrays of numbers as images and labels: what IDX files, NumPy and pixel tables have in common.
#pragma once

#include <functional>

#include <ringlet/data/readers/readers.hpp>

namespace ringlet {

struct Array {
  std::string name;  // for messages
  std::vector<int64_t> sizes;
  std::function<double(int64_t)> at;  // in row-major order
  std::shared_ptr<uint8_t> bytes;     // the elements themselves, if they are unsigned bytes
  std::optional<uint32_t> checksum;   // of those bytes, if their file gave it
};

// The square grey or RGB image that so many values make.
std::optional<ImageSize> square_of(int64_t values);

// A flat row does not say how its colours lie.
inline constexpr const char* kColoursSideBySide =
    "Rows of colour are read pixel by pixel: red, green, blue, red, and so on.";

// The scale for rows whose values span `range`: that of the rules, which the first rows decide.
PixelScale choose_row_scale(const ValueRange& range, const std::string& name, Reading& reading);

std::shared_ptr<PackedImages> images_of(const Array& array, Reading& reading);
// The first column, which must hold whole numbers.
std::vector<int64_t> labels_of(const Array& array);

}  // namespace ringlet
