#include <ringlet/data/readers/pictures.hpp>

#include <algorithm>
#include <atomic>
#include <functional>
#include <future>
#include <map>
#include <mutex>

#include <ringlet/core/error.hpp>
#include <ringlet/core/memory_limit.hpp>

namespace ringlet {
namespace {

struct StreamedImages : Images {
  StreamedImages(std::vector<Picture> pictures, const ReadingRules& how)
      : files(std::move(pictures)), rules(how) {}
  Image decode(size_t index) const { return to_image(read_raster(files[index], Decode::pixels), rules); }
  ImageView get(int64_t index, Image& scratch) const override { return scratch = decode(index); }

  std::vector<Picture> files;
  ReadingRules rules;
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

// What is known of the pictures before they are decoded for good.
struct Survey {
  std::vector<ImageSize> sizes;
  std::atomic<size_t> turned = 0;
  std::optional<ValueRange> deep_training, deep_others;
};

// Only deep pictures are decoded, for their range, and those that may be grey, until one has colour.
void survey_pictures(const StreamedImages& source, size_t training, const Reading& reading,
                     Inspection& inspection, Survey& survey) {
  const ReadingRules& rules = source.rules;
  std::atomic<bool> has_colour = false;
  std::mutex mutex;
  inspection.for_each([&](size_t index) {
    const Picture& picture = source.files[index];
    if (reading.is_format_1() && reading.options.skip_unreadable && !was_readable_in_format_1(picture)) {
      fail<InputError>("{} was unreadable when the run began", picture.name);
    }
    const Raster header = read_raster(picture, Decode::header);
    ImageSize& size = survey.sizes[index] = header.size_under(rules);
    if (header.may_be_grey && !has_colour) size = source.decode(index).size;
    // A picture that is skipped later must have no say.
    if (size.channels == 3 && !reading.options.skip_unreadable) has_colour = true;
    if (header.is_turned_by(rules)) ++survey.turned;
    if (!header.is_deep || rules.clips_deep_grey) return;
    const ValueRange range = read_raster(picture, Decode::pixels).range();
    const std::lock_guard lock(mutex);
    std::optional<ValueRange>& total = index < training ? survey.deep_training : survey.deep_others;
    if (!total) total.emplace();
    total->add(range);
  });
}

void decide_deep_scale(const Survey& survey, Reading& reading) {
  const std::optional<ValueRange>& deciding =
      survey.deep_training ? survey.deep_training : survey.deep_others;
  std::optional<PixelScale>& scale = reading.rules().deep_scale;
  if (!deciding) return;
  // A prediction must not depend on the other pictures in a folder.
  if (!scale && reading.predicts) {
    return reading.announce_correction(
        "The weights were trained on no pictures of more than 8 bits, so each is scaled by the bits that it "
        "uses.");
  }
  if (!scale) scale = scale_for(*deciding);
  reading.announce_correction(fmt::format("Pixels {} are scaled to bytes, 0 to 255.", describe(*scale)));
  if (!covers(*scale, *deciding) || !covers(*scale, survey.deep_others.value_or(ValueRange()))) {
    reading.notices.push_back(fmt::format(
        "Some pictures go beyond the training set's pixels {}. Those pixels become black or white.",
        describe(*scale)));
  }
}

std::shared_ptr<const Images> decode_all(const StreamedImages& source, const Pictures& pictures,
                                         Inspection& inspection) {
  if (pictures.mixed_sizes) {
    auto decoded = std::make_shared<MixedImages>(source.files.size());
    inspection.for_each([&](size_t index) {
      decoded->images[index] = source.decode(index);
      decoded->images[index].pixels.shrink_to_fit();
    });
    return decoded;
  }
  auto packed = std::make_shared<PackedImages>(pictures.size, source.files.size());
  inspection.for_each([&](size_t index) {
    Image image = source.decode(index);
    if (image.size.channels != packed->size.channels) image = with_channels(image, packed->size.channels);
    if (image.size != packed->size) {
      fail<InputError>("{} changed while it was being read", source.files[index].name);
    }
    std::ranges::copy(image.pixels, packed->at(static_cast<int64_t>(index)));
  });
  return packed;
}

}  // namespace

Pictures open_pictures(std::vector<Picture> files, size_t training, Reading& reading) {
  const ReadOptions& options = reading.options;
  Inspection inspection(files.size(), options);
  Survey survey{.sizes = std::vector<ImageSize>(files.size())};
  const auto source = std::make_shared<StreamedImages>(std::move(files), options.rules);
  survey_pictures(*source, training, reading, inspection, survey);
  decide_deep_scale(survey, reading);
  source->rules = options.rules;
  if (survey.turned > 0) {
    reading.announce_correction(
        fmt::format("{} of {} pictures are turned upright, as their EXIF orientation says.",
                    survey.turned.load(), survey.sizes.size()));
  }
  Pictures pictures{.images = source};
  choose_size(survey.sizes, inspection.failed, pictures);

  int64_t bytes = 0;
  for (const ImageSize& size : survey.sizes) bytes += (pictures.mixed_sizes ? size : pictures.size).bytes();
  // The model needs memory too.
  if (bytes <= options.cache_bytes && static_cast<size_t>(bytes) <= spare_memory() / 2) {
    pictures.images = decode_all(*source, pictures, inspection);
  } else {
    // The ranks must agree on the samples before the first step, so damage cannot be left to be found later.
    if (options.skip_unreadable) inspection.for_each([&](size_t index) { source->decode(index); });
    if (options.cache_bytes > 0) {
      reading.notices.push_back(fmt::format(
          "Decoded, the pictures would take {} MiB, more than {}, so they are streamed.", (bytes >> 20) + 1,
          bytes > options.cache_bytes ? fmt::format("--cache-mb {}", options.cache_bytes >> 20)
                                      : "half the free memory"));
    }
  }

  // Again, so that pictures with a sound header and damaged pixels have no say in it.
  choose_size(survey.sizes, inspection.failed, pictures);
  pictures.skipped = inspection.failed;
  if (!inspection.errors.empty()) reading.notices.push_back(inspection.describe_errors());
  return pictures;
}

}  // namespace ringlet
