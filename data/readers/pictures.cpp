// Keeps a set of pictures decoded, or as a list of files. A batch is the same either way.
#include <ringlet/data/readers/pictures.hpp>

#include <algorithm>
#include <atomic>
#include <functional>
#include <future>
#include <map>
#include <mutex>

#include <ringlet/core/error.hpp>

namespace ringlet {
namespace {

struct StreamedImages : Images {
  explicit StreamedImages(std::vector<std::string> files) : paths(std::move(files)) {}
  ImageView get(int64_t index, Image& scratch) const override { return scratch = read_picture(paths[index]); }

  std::vector<std::string> paths;
};

struct DecodedImages : Images {
  explicit DecodedImages(size_t count) : images(count) {}
  ImageView get(int64_t index, Image& /*scratch*/) const override { return images[index]; }

  std::vector<Image> images;
};

// Works through the files on several threads, and remembers those that fail, to leave them out next time.
class Inspection {
 public:
  Inspection(size_t count, const ReadOptions& options) : failed(count), options_(options) {}

  void for_each(const std::function<void(size_t)>& work) {
    std::atomic<size_t> next = 0;
    const auto run = [&] {
      for (size_t index = next++; index < failed.size(); index = next++) {
        try {
          if (!failed[index]) work(index);
        } catch (const InputError& error) {
          const std::lock_guard lock(mutex_);
          errors[index] = error.what();
          if (!options_.skip_unreadable) next = failed.size();
        }
      }
    };
    std::vector<std::future<void>> threads;
    for (int thread = 1; thread < options_.threads; ++thread) {
      threads.push_back(std::async(std::launch::async, run));
    }
    run();
    for (std::future<void>& thread : threads) thread.get();

    for (const auto& [index, error] : errors) failed[index] = true;
    if (errors.size() == failed.size()) throw InputError(errors.begin()->second);
    if (!errors.empty() && !options_.skip_unreadable) {
      fail<InputError>("{}. --skip-unreadable passes over such files", errors.begin()->second);
    }
  }

  std::string describe_errors() const {
    constexpr size_t kMostNamed = 10;
    std::string notice = fmt::format("Skipped {} unreadable of {} pictures:", errors.size(), failed.size());
    size_t named = 0;
    for (const auto& [index, error] : errors) {
      if (++named <= kMostNamed) notice += "\n  " + error;
    }
    if (named > kMostNamed) notice += fmt::format("\n  and {} more", named - kMostNamed);
    return notice;
  }

  std::vector<bool> failed;
  std::map<size_t, std::string> errors;

 private:
  ReadOptions options_;
  std::mutex mutex_;
};

void choose_size(const std::vector<ImageSize>& sizes, const std::vector<bool>& failed, Pictures& pictures) {
  constexpr int kLargestDefaultSide = 224;
  std::vector<int> shorter_sides;
  ImageSize& chosen = pictures.size;
  chosen = {};
  pictures.mixed_sizes = false;
  for (size_t index = 0; index < sizes.size(); ++index) {
    if (failed[index]) continue;
    const auto [channels, height, width] = sizes[index];
    if (!shorter_sides.empty() && (height != chosen.height || width != chosen.width)) {
      pictures.mixed_sizes = true;
    }
    chosen = {std::max(channels, chosen.channels), height, width};
    shorter_sides.push_back(std::min(height, width));
  }
  if (!pictures.mixed_sizes) return;
  const auto median = shorter_sides.begin() + std::ssize(shorter_sides) / 2;
  std::ranges::nth_element(shorter_sides, median);
  chosen.height = chosen.width = std::min(*median, kLargestDefaultSide);
}

std::shared_ptr<const Images> decode_all(const std::vector<std::string>& paths, const Pictures& pictures,
                                         Inspection& inspection) {
  if (pictures.mixed_sizes) {
    auto decoded = std::make_shared<DecodedImages>(paths.size());
    inspection.for_each([&](size_t index) { decoded->images[index] = read_picture(paths[index]); });
    return decoded;
  }
  auto packed = std::make_shared<PackedImages>(pictures.size, paths.size());
  inspection.for_each([&](size_t index) {
    Image image = read_picture(paths[index]);
    if (image.size.channels != packed->size.channels) image = with_channels(image, packed->size.channels);
    if (image.size != packed->size) fail<InputError>("{} changed while it was being read", paths[index]);
    std::ranges::copy(image.pixels, packed->at(static_cast<int64_t>(index)));
  });
  return packed;
}

}  // namespace

Pictures open_pictures(std::vector<std::string> paths, const ReadOptions& options) {
  Pictures pictures;
  Inspection inspection(paths.size(), options);
  std::vector<ImageSize> sizes(paths.size());
  inspection.for_each([&](size_t index) { sizes[index] = read_picture_size(paths[index]); });
  choose_size(sizes, inspection.failed, pictures);

  int64_t bytes = 0;
  for (const ImageSize& size : sizes) bytes += (pictures.mixed_sizes ? size : pictures.size).bytes();
  if (bytes <= options.cache_bytes) {
    pictures.images = decode_all(paths, pictures, inspection);
  } else {
    // The ranks must agree on the samples before the first step, so damage cannot be left to be found later.
    if (options.skip_unreadable) inspection.for_each([&](size_t index) { read_picture(paths[index]); });
    pictures.images = std::make_shared<StreamedImages>(std::move(paths));
    if (options.cache_bytes > 0) {
      pictures.notices.push_back(fmt::format(
          "Decoded, the pictures would take {} MiB, more than --cache-mb {}, so they are streamed.",
          (bytes >> 20) + 1, options.cache_bytes >> 20));
    }
  }

  // Again, so that pictures with a sound header and damaged pixels have no say in it.
  choose_size(sizes, inspection.failed, pictures);
  pictures.skipped = inspection.failed;
  if (!inspection.errors.empty()) pictures.notices.push_back(inspection.describe_errors());
  return pictures;
}

}  // namespace ringlet
