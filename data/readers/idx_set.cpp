// Turns the arrays of an IDX set into images of bytes and their labels.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include <ringlet/core/error.hpp>
#include <ringlet/data/readers/idx.hpp>
#include <ringlet/data/readers/idx_files.hpp>
#include <ringlet/data/readers/readers.hpp>
#include <ringlet/data/readers/table.hpp>

namespace ringlet {
namespace {

// The values that stand for black and for white.
struct PixelRange {
  double low, high;
};

PixelRange range_of(const IdxArray& array, const Path& path) {
  PixelRange range{0, 1};
  for (int64_t i = 0; i < array.count(); ++i) {
    if (!std::isfinite(static_cast<float>(array[i]))) {
      fail<InputError>("{}: image {} has a pixel that is {}", path.string(),
                       i / (array.count() / array.sizes()[0]), array[i]);
    }
    range = {std::min(range.low, array[i]), std::max(range.high, array[i])};
  }
  // Dim images on the scale of bytes are not stretched.
  if (range.low == 0 && range.high > 1 && range.high < 255) range.high = 255;
  return range;
}

ImageSize image_size(const IdxArray& array, const Path& path) {
  const std::vector<int> sizes(array.sizes().begin(), array.sizes().end());
  const auto is_channels = [](int size) { return size == 1 || size == 3; };
  if (sizes.size() == 2) {
    const auto side = static_cast<int>(std::sqrt(sizes[1]));
    return side * side == sizes[1] ? ImageSize{1, side, side} : ImageSize{1, 1, sizes[1]};
  }
  if (sizes.size() == 3) return {1, sizes[1], sizes[2]};
  if (sizes.size() == 4 && is_channels(sizes[3])) return {sizes[3], sizes[1], sizes[2]};
  if (sizes.size() == 4 && is_channels(sizes[1])) return {sizes[1], sizes[2], sizes[3]};
  fail<InputError>("{} holds an array of [{}], not grey or RGB images{}", path.string(),
                   fmt::join(sizes, ", "), sizes.size() == 1 ? ": it looks like a file of labels" : "");
}

// `range` comes from the first file that needs one, so that both halves of a set are scaled alike.
void read_images(Table& table, std::optional<PixelRange>& range) {
  const IdxArray array(read_content(table.path), table.path);
  const ImageSize size = image_size(array, table.path);
  const bool planar = size.channels == 3 && array.sizes()[3] != 3;
  if (array.bytes() && !planar) {
    table.images = std::make_shared<PackedImages>(size, array.sizes()[0], array.bytes());
    return;
  }

  PixelRange used{0, 255};
  if (!array.bytes()) {
    const PixelRange own = range_of(array, table.path);  // which also refuses pixels that are not finite
    if (!range) range = own;
    used = *range;
  }
  if (used.low != 0 || used.high != 255) {
    table.corrections.push_back(
        fmt::format("Pixels from {:g} to {:g} are scaled to bytes, 0 to 255.", used.low, used.high));
  }
  table.images = std::make_shared<PackedImages>(size, array.sizes()[0]);
  const int64_t plane = size.bytes() / size.channels;
  for (int64_t image = 0; image < table.images->count; ++image) {
    uint8_t* pixels = table.images->at(image);
    for (int64_t i = 0; i < size.bytes(); ++i) {
      const double scaled = (array[image * size.bytes() + i] - used.low) / (used.high - used.low) * 255;
      pixels[planar ? i % plane * 3 + i / plane : i] = std::lround(std::clamp(scaled, 0.0, 255.0));
    }
  }
}

std::vector<int64_t> read_labels(const Path& path) {
  const IdxArray array(read_content(path), path);
  // QMNIST's labels have eight columns, of which the first is the class.
  const int64_t columns = array.count() / array.sizes()[0];
  if (array.sizes().size() > 2 || (columns != 1 && columns != 8)) {
    fail<InputError>("{} holds an array of [{}], not one label for each image", path.string(),
                     fmt::join(array.sizes(), ", "));
  }
  std::vector<int64_t> labels(array.sizes()[0]);
  for (size_t index = 0; index < labels.size(); ++index) {
    const double label = array[static_cast<int64_t>(index) * columns];
    if (label != std::floor(label) || std::abs(label) > 1e15) {
      fail<InputError>("{}: label {} is {}, not a whole number", path.string(), index, label);
    }
    labels[index] = static_cast<int64_t>(label);
  }
  return labels;
}

std::optional<Table> read_pair(const IdxPair& pair, std::optional<PixelRange>& range) {
  if (pair.images.empty() && pair.labels.empty()) return std::nullopt;
  if (!pair.whole()) {
    fail<InputError>("{} has no file of {} beside it",
                     (pair.images.empty() ? pair.labels : pair.images).string(),
                     pair.images.empty() ? "images" : "labels");
  }
  Table table{.path = pair.images};
  read_images(table, range);
  table.labels = read_labels(pair.labels);
  if (table.images->count != std::ssize(table.labels)) {
    fail<InputError>("{} has {} images, but {} has {} labels", pair.images.string(), table.images->count,
                     pair.labels.string(), table.labels.size());
  }
  turn_emnist_upright(table);
  return table;
}

}  // namespace

std::optional<DataSplits> read_idx_set(const Path& path) {
  const std::optional<IdxSet> set = find_idx_set(path);
  if (!set) return std::nullopt;
  std::optional<PixelRange> range;
  const std::optional<Table> train = read_pair(set->train, range);
  return join_tables(train, read_pair(set->test, range));
}

}  // namespace ringlet
