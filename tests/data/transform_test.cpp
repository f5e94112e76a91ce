// The random transforms. tests/parity compares decoding and resizing with Pillow.
#include <doctest/doctest.h>

#include <algorithm>
#include <set>
#include <tuple>

#include <ringlet/data/transform.hpp>

namespace ringlet {
namespace {

// Red is a pixel's column and green its row; blue tells it from padding.
Image coordinates(int height, int width) {
  Image image({3, height, width});
  for (int i = 0; i < height * width; ++i) {
    std::ranges::copy(std::array{i % width, i / width, 255}, &image.pixels[3 * i]);
  }
  return image;
}

Image transformed(const Image& image, const ImageSize& size, const Augmentation& augmentation, uint32_t key) {
  Image out(size);
  transform(image, {size}, augmentation, key, out.pixels.data());
  return out;
}

TEST_CASE("padding, cropping and flipping reach every offset on both sides") {
  constexpr int kHeight = 7, kWidth = 9;
  const Image image = coordinates(kHeight, kWidth);
  std::set<std::tuple<int, int, bool>> seen;
  for (uint32_t key = 0; key < 600; ++key) {
    const Image out = transformed(image, image.size, {.shift = 2, .flip = true}, key);
    const uint8_t* centre = &out.pixels[3 * (3 * kWidth + 4)];
    const int right = centre[0] - 4, down = centre[1] - 3;
    const bool flipped = centre[3] < centre[0];
    Image expected(image.size);
    for (int i = 0; i < kHeight * kWidth; ++i) {
      const int y = i / kWidth + down, x = (flipped ? kWidth - 1 - i % kWidth : i % kWidth) + right;
      if (y < 0 || y >= kHeight || x < 0 || x >= kWidth) continue;
      std::copy_n(&image.pixels[3 * (y * kWidth + x)], 3, &expected.pixels[3 * i]);
    }
    REQUIRE(out.pixels == expected.pixels);
    seen.emplace(down, right, flipped);
  }
  CHECK(seen.size() == 5 * 5 * 2);
}

TEST_CASE("a shift may be larger than the image") {
  const Image image = coordinates(2, 2);
  int black = 0;
  for (uint32_t key = 0; key < 81; ++key) {
    black += std::ranges::max(transformed(image, image.size, {.shift = 4}, key).pixels) == 0 ? 1 : 0;
  }
  CHECK(black > 60);  // 72 of the 81 offsets miss it
}

// The height and width of the part that was taken. It is enlarged, so its corners keep their values.
std::pair<double, double> cropped_size(const Image& image, uint32_t key) {
  const Image out = transformed(image, {3, 128, 128}, {.resized_crop = true}, key);
  const uint8_t *first = out.pixels.data(), *last = first + out.pixels.size() - 3;
  return {last[1] - first[1] + 1, last[0] - first[0] + 1};
}

TEST_CASE("a resized crop takes 20% to 100% of the area, at an aspect of 3/4 to 4/3") {
  const Image image = coordinates(100, 100);
  std::set<double> areas, aspects;
  for (uint32_t key = 0; key < 300; ++key) {
    const auto [height, width] = cropped_size(image, key);
    areas.insert(height * width / 10000);
    aspects.insert(width / height);
  }
  CHECK(std::abs(*areas.begin() - 0.2) < 0.02);
  CHECK(*areas.rbegin() > 0.9);
  CHECK(std::abs(*aspects.begin() - 0.75) < 0.02);
  CHECK(std::abs(*aspects.rbegin() - 4.0 / 3) < 0.03);
  // No such part fits in a strip, so its centre is taken.
  CHECK(cropped_size(coordinates(6, 120), 0) == std::pair(6.0, 8.0));
}

}  // namespace
}  // namespace ringlet
