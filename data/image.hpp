// Images as bytes, row by row, with a pixel's channels side by side.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace ringlet {

struct ImageSize {
  int channels = 1;  // 1 is grey and 3 is RGB
  int height = 0, width = 0;

  int64_t bytes() const { return int64_t{channels} * height * width; }
  // As in "28×28 grey".
  std::string str() const;
  bool operator==(const ImageSize&) const = default;
};

struct ImageView {
  ImageSize size;
  const uint8_t* pixels = nullptr;
};

struct Image {
  ImageSize size;
  std::vector<uint8_t> pixels;

  Image() = default;
  explicit Image(const ImageSize& shape) : size(shape), pixels(shape.bytes()) {}
  operator ImageView() const { return {size, pixels.data()}; }
};

// Grey to RGB or the reverse, with Pillow's weights.
Image with_channels(const ImageView& image, int channels);

// Numbered images, wherever they lie.
class Images {
 public:
  virtual ~Images() = default;
  // An image that is not in memory yet is put into `scratch`. Several threads may ask at once.
  virtual ImageView get(int64_t index, Image& scratch) const = 0;
};

// Images of one size that lie end to end in memory, so that a kernel can gather a batch of them.
struct PackedImages : Images {
  // The pixels are not initialized.
  PackedImages(const ImageSize& each, int64_t how_many);
  PackedImages(const ImageSize& each, int64_t how_many, std::shared_ptr<uint8_t> memory)
      : size(each), count(how_many), pixels(std::move(memory)) {}

  uint8_t* at(int64_t index) const { return pixels.get() + index * size.bytes(); }
  ImageView get(int64_t index, Image& /*scratch*/) const override { return {size, at(index)}; }

  ImageSize size;
  int64_t count;
  std::shared_ptr<uint8_t> pixels;
};

// Images of any sizes, each in memory of its own.
struct MixedImages : Images {
  explicit MixedImages(size_t count) : images(count) {}
  ImageView get(int64_t index, Image& /*scratch*/) const override { return images[index]; }

  std::vector<Image> images;
};

}  // namespace ringlet
