#include <doctest/doctest.h>

#include <algorithm>
#include <cstring>
#include <set>

#include <ringlet/data/held_out.hpp>

namespace ringlet {
namespace {

// Each image is black but for its number, so any two differ in a few bits only.
Dataset numbered_images(int32_t count, int32_t classes) {
  const auto images = std::make_shared<PackedImages>(ImageSize{1, 4, 4}, count);
  Dataset data{images};
  for (int32_t index = 0; index < count; ++index) {
    std::fill_n(images->at(index), images->size.bytes(), 0);
    std::memcpy(images->at(index) + 5, &index, sizeof(index));
    data.samples.push_back({index, index % classes});
  }
  return data;
}

std::vector<bool> held(const Dataset& data, double fraction) {
  return held_by_content(data, content_keys(data, 2), fraction);
}

TEST_CASE("the share that is held out is the fraction, and growth moves nothing") {
  const std::vector<bool> of_many = held(numbered_images(10000, 3), 0.2);
  CHECK(std::abs(std::ranges::count(of_many, true) - 2000) < 120);  // three deviations
  CHECK(held(numbered_images(500, 3), 0.2) == std::vector(of_many.begin(), of_many.begin() + 500));
}

TEST_CASE("a tiny set trains on every class, and still holds something out") {
  CHECK(std::ranges::count(held(numbered_images(20, 20), 0.9), true) == 0);
  CHECK(std::ranges::count(held(numbered_images(6, 2), 1e-9), true) == 1);
  CHECK(std::ranges::count(held(numbered_images(6, 2), 1), true) == 4);
  CHECK(std::ranges::count(held(numbered_images(6, 2), 0), true) == 0);
}

TEST_CASE("a grey image keeps its key in RGB, but not in another shape") {
  const Dataset grey = numbered_images(2, 1);
  Image scratch;
  const ImageView image = grey.images->get(1, scratch);
  const auto key_of = [](const ImageView& view) {
    const auto images = std::make_shared<PackedImages>(view.size, 1);
    std::copy_n(view.pixels, view.size.bytes(), images->at(0));
    return content_keys({images, {{0, 0}}}).front();
  };
  CHECK(key_of(with_channels(image, 3)) == content_keys(grey)[1]);
  CHECK(key_of({{1, 2, 8}, image.pixels}) != key_of(image));
}

TEST_CASE("format 1 takes the same share of each class, and never a class's only image") {
  Dataset train;
  for (int32_t index = 0; index < 103; ++index)
    train.samples.push_back({index, std::min((index + 1) / 2, 2)});
  const Dataset test = take(train, held_by_position(train, 0.2));
  std::vector<int> counts(3);
  std::set<int32_t> images;
  for (const Sample& sample : test.samples) ++counts[sample.label];
  for (const Dataset& set : {train, test}) {
    for (const Sample& sample : set.samples) CHECK(images.insert(sample.image).second);
  }
  CHECK(counts == std::vector{0, 1, 20});
  CHECK(images.size() == 103);
}

}  // namespace
}  // namespace ringlet
