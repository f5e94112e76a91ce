#include <ringlet/data/held_out.hpp>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <future>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include <ringlet/core/error.hpp>
#include <ringlet/core/hash.hpp>
#include <ringlet/core/random.hpp>
#include <ringlet/data/bytes.hpp>

namespace ringlet {
namespace {

bool is_grey_in_colour(const ImageView& image) {
  if (image.size.channels != 3) return false;
  const uint8_t* end = image.pixels + image.size.bytes();
  for (const uint8_t* pixel = image.pixels; pixel < end; pixel += 3) {
    if (pixel[0] != pixel[1] || pixel[0] != pixel[2]) return false;
  }
  return true;
}

// A CRC-32 halfway and at the end, which is one pass. Mixing hides that a CRC is linear.
ContentKey key_of(ImageView image) {
  // One colour picture turns a whole grey set into RGB, which must not move the others.
  Image grey;
  if (is_grey_in_colour(image)) image = grey = with_channels(image, 1);
  const size_t bytes = image.size.bytes(), half = bytes / 2;
  const uint32_t halfway = checksum(image.pixels, half, draw(image.size.height, image.size.width));
  const uint32_t whole = checksum(image.pixels + half, bytes - half, halfway);
  const ContentKey key = (ContentKey{mix(whole)} << 32 | mix(halfway)) >> (64 - kContentKeyBits);
  return std::max(key, kUnreadable + 1);
}

}  // namespace

std::vector<ContentKey> content_keys(const Dataset& data, int threads) {
  constexpr size_t kAtOnce = 16;
  std::vector<ContentKey> keys(data.samples.size(), kUnreadable);
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    Image scratch;
    for (size_t first = 0; (first = next.fetch_add(kAtOnce)) < keys.size();) {
      for (size_t index = first; index < std::min(first + kAtOnce, keys.size()); ++index) {
        try {
          keys[index] = key_of(data.images->get(data.samples[index].image, scratch));
        } catch (const InputError&) {
          continue;  // whoever needs this image reports it
        }
      }
    }
  };
  std::vector<std::future<void>> helpers;
  for (int thread = 1; thread < threads; ++thread) helpers.push_back(std::async(std::launch::async, work));
  work();
  for (std::future<void>& helper : helpers) helper.get();
  return keys;
}

double place_of(ContentKey key) { return static_cast<double>(key) / (ContentKey{1} << kContentKeyBits); }

std::vector<bool> held_by_content(const Dataset& data, std::span<const ContentKey> keys, double fraction) {
  std::vector<bool> held(keys.size());
  if (fraction <= 0) return held;
  std::map<int32_t, ContentKey> highest_in_class;
  for (size_t index = 0; index < keys.size(); ++index) {
    if (keys[index] == kUnreadable) {
      Image scratch;
      data.images->get(data.samples[index].image, scratch);  // throws the cause
      fail<InputError>("image {} changed while it was being read", index);
    }
    ContentKey& highest = highest_in_class[data.samples[index].label];
    highest = std::max(highest, keys[index]);
  }
  std::set<ContentKey> kept;
  for (const auto& [label, key] : highest_in_class) kept.insert(key);

  std::optional<ContentKey> lowest;
  for (const ContentKey key : keys) {
    if (key < lowest.value_or(key + 1) && !kept.contains(key)) lowest = key;
  }
  for (size_t index = 0; index < keys.size(); ++index) {
    held[index] = keys[index] == lowest || (place_of(keys[index]) < fraction && !kept.contains(keys[index]));
  }
  return held;
}

std::vector<bool> held_by_position(const Dataset& data, double fraction) {
  constexpr uint64_t kSplitSeed = 42;
  std::vector<bool> held(data.samples.size());
  if (fraction <= 0) return held;
  std::map<int32_t, int64_t> wanted;
  for (const Sample& sample : data.samples) ++wanted[sample.label];
  // A class of two or more is on both sides.
  for (auto& [label, count] : wanted) {
    count = std::min(std::max<int64_t>(std::llround(fraction * static_cast<double>(count)), 1), count - 1);
  }
  for (const int32_t index : Random({kSplitSeed}).permutation(data.size())) {
    held[index] = wanted[data.samples[index].label]-- > 0;
  }
  return held;
}

Dataset take(Dataset& data, const std::vector<bool>& marked) {
  const std::vector<Sample> all = std::exchange(data.samples, {});
  Dataset taken = data;
  for (size_t index = 0; index < all.size(); ++index) {
    (marked[index] ? taken : data).samples.push_back(all[index]);
  }
  return taken;
}

}  // namespace ringlet
