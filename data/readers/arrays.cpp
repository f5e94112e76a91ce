#include <ringlet/data/readers/arrays.hpp>

#include <fmt/format.h>

#include <ringlet/core/error.hpp>
#include <ringlet/core/memory_limit.hpp>

namespace ringlet {
namespace {

ImageSize image_size(const Array& array, Reading& reading) {
  const auto is_side = [](int64_t size) { return size > 0 && size <= INT32_MAX; };
  const auto is_channels = [](int size) { return size == 1 || size == 3; };
  std::vector<int> sizes;
  if (std::ranges::all_of(array.sizes, is_side)) sizes.assign(array.sizes.begin(), array.sizes.end());
  if (sizes.size() == 2) {
    const std::optional<ImageSize> square = square_of(sizes[1]);
    if (!square || (square->channels == 3 && reading.is_format_1())) return {1, 1, sizes[1]};
    if (square->channels == 3) reading.announce_correction(kColoursSideBySide);
    return *square;
  }
  if (sizes.size() == 3) return {1, sizes[1], sizes[2]};
  if (sizes.size() == 4 && is_channels(sizes[3])) return {sizes[3], sizes[1], sizes[2]};
  if (sizes.size() == 4 && is_channels(sizes[1])) return {sizes[1], sizes[2], sizes[3]};
  fail<InputError>("{} holds an array of [{}], not grey or RGB images{}", array.name,
                   fmt::join(array.sizes, ", "), sizes.size() == 1 ? ": it looks like a file of labels" : "");
}

ValueRange range_of(const Array& array, int64_t values_each) {
  ValueRange range;
  for (int64_t i = 0; i < array.sizes[0] * values_each; ++i) {
    const double value = array.at(i);
    if (!std::isfinite(static_cast<float>(value))) {
      fail<InputError>("{}: image {} has a pixel that is {}", array.name, i / values_each, value);
    }
    range.add(value);
  }
  return range;
}

}  // namespace

std::optional<ImageSize> square_of(int64_t values) {
  for (const int channels : {1, 3}) {
    const auto side =
        static_cast<int>(std::sqrt(static_cast<double>(std::max<int64_t>(values, 0)) / channels));
    if (side >= 2 && ImageSize{channels, side, side}.bytes() == values) {
      return ImageSize{channels, side, side};
    }
  }
  return std::nullopt;
}

PixelScale choose_row_scale(const ValueRange& range, const std::string& name, Reading& reading) {
  // Runs of format 1 stretched whole numbers too.
  const PixelScale own = scale_for({range.low, range.high, range.whole && !reading.is_format_1()});
  std::optional<PixelScale>& rule = reading.rules().row_scale;
  if (!rule) rule = own;
  // Fractions and bytes tell themselves apart, unless every value is 0 or 1.
  const bool contradicts = (*rule == kBytes && own == kFractions && !range.whole) ||
                           (*rule == kFractions && own == kBytes && range.whole);
  const PixelScale scale = contradicts ? own : *rule;
  if (scale != kBytes) {
    reading.announce_correction(fmt::format("Pixels {} are scaled to bytes, 0 to 255.", describe(scale)));
  }
  if (!covers(scale, range)) {
    reading.notices.push_back(
        fmt::format("{} has pixels from {:g} to {:g}, and the training images have pixels {}. "
                    "Those beyond become black or white.",
                    name, range.low, range.high, describe(scale)));
  }
  return scale;
}

std::shared_ptr<PackedImages> images_of(const Array& array, Reading& reading) {
  const ImageSize size = image_size(array, reading);
  const int64_t count = array.sizes[0], plane = size.bytes() / size.channels;
  const bool planar = size.channels == 3 && array.sizes.size() == 4 && array.sizes[3] != 3;
  if (array.bytes && !planar) return std::make_shared<PackedImages>(size, count, array.bytes);

  require_memory(static_cast<double>(count * size.bytes()), array.name);
  const PixelScale scale =
      array.bytes ? kBytes : choose_row_scale(range_of(array, size.bytes()), array.name, reading);
  auto images = std::make_shared<PackedImages>(size, count);
  for (int64_t image = 0; image < count; ++image) {
    uint8_t* pixels = images->at(image);
    for (int64_t i = 0, from = image * size.bytes(); i < size.bytes(); ++i, ++from) {
      pixels[planar ? i % plane * 3 + i / plane : i] =
          array.bytes ? array.bytes.get()[from] : to_byte(array.at(from), scale);
    }
  }
  return images;
}

std::vector<int64_t> labels_of(const Array& array) {
  const int64_t columns = array.sizes.size() > 1 ? array.sizes[1] : 1;
  require_memory(static_cast<double>(array.sizes[0]) * sizeof(int64_t), array.name);
  std::vector<int64_t> labels(array.sizes[0]);
  for (int64_t index = 0; index < array.sizes[0]; ++index) {
    if (array.bytes) {
      labels[index] = array.bytes.get()[index * columns];
      continue;
    }
    const double label = array.at(index * columns);
    if (label != std::floor(label) || std::abs(label) > 1e15) {
      fail<InputError>("{}: label {} is {}, not a whole number", array.name, index, label);
    }
    labels[index] = static_cast<int64_t>(label);
  }
  return labels;
}

}  // namespace ringlet
