#include <apps/classification/pipeline.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include <ringlet/core/error.hpp>
#include <ringlet/data/encoding.hpp>
#include <ringlet/data/mnist.hpp>
#include <ringlet/data/readers/folders.hpp>
#include <ringlet/train/shared_data.hpp>

namespace ringlet {
namespace {

// Photographs of one size, up to this side, are used at that size. Others are cropped and resized.
constexpr int kLargestOwnSide = 128;
constexpr int kImageNetSide = 224, kImageNetShorterSide = 256;
constexpr int kShift = 4;

// "Tiny_ImageNet-200" as "tinyimagenet200".
std::string letters_of(const std::string& name) {
  std::string letters = case_folded(name);
  std::erase_if(letters, [](unsigned char letter) { return std::isalnum(letter) == 0; });
  return letters;
}

// The subfolder with the closest name: "cifar10" finds cifar-10-batches-bin, but not cifar-100.
std::optional<Path> folder_for(const std::string& dataset, const Path& root) {
  const std::string wanted = letters_of(dataset);
  std::optional<std::string> best;
  for (const std::string& name : list_folder(root, /*searched=*/true).folders) {
    const std::string letters = letters_of(name);
    const size_t start = letters.find(wanted);
    if (start == std::string::npos || letters[start + wanted.size()] == '0') continue;
    if (!best || name.size() < best->size()) best = name;
  }
  return best ? std::optional(root / *best) : std::nullopt;
}

std::string locate_photographs(const ClassifierSettings& settings) {
  if (settings.dataset.empty()) {
    if (!settings.data.empty()) return settings.data;
    fail<InputError>("give --data, such as a folder of class folders, Tiny-ImageNet or CIFAR-10");
  }
  if (!settings.data.empty()) return folder_for(settings.dataset, settings.data).value_or(settings.data);
  for (const char* root : {"datasets", "data", "."}) {
    if (const auto folder = folder_for(settings.dataset, root)) return *folder;
  }
  fail<InputError>("there is no folder for --dataset {} in datasets/, data/ or this folder; give --data",
                   settings.dataset);
}

DataSplits read_digits(const ClassifierSettings& settings, const ReadOptions& options) {
  if (!settings.data.empty()) return read_splits(settings.data, options);
  const bool is_plain_run = settings.trains() && settings.train.init.empty();
  return is_plain_run ? read_mnist_or_stand_in(options) : read_splits(mnist_folder(), options);
}

bool is_resized(const Look& look, const ImageSize& input) {
  const auto [channels, height, width] = look.size;
  return look.mixed_sizes || height != input.height || width != input.width ||
         std::max(height, width) > kLargestOwnSide;
}

// An exported model has one size. Pictures that are resized anyway take it, and others must have it.
std::optional<int> given_side(const Look& look, const ClassifierSettings& settings, const SavedModel& saved) {
  if (settings.image_size || !saved.exported) return settings.image_size;
  const Shape input = saved.exported->input_shape();
  const bool is_free = saved.preprocessing || !settings.predict.empty() || is_resized(look, look.size);
  return is_free && input[1] == input[2] ? std::optional(static_cast<int>(input[1])) : std::nullopt;
}

Preprocessing recipe_for(const Look& look, const ClassifierSettings& settings, std::optional<int> side,
                         int channels) {
  Preprocessing chosen{
      .size = {channels > 0 ? channels : look.size.channels, look.size.height, look.size.width}};
  ImageSize& size = chosen.size;
  if (side) size.height = size.width = *side;
  if (settings.pipeline == Pipeline::digits) return chosen;

  if (is_resized(look, size)) {
    // Only a model that is trained on them can follow the typical size of mixed pictures.
    const bool follows = settings.trains() || !look.mixed_sizes;
    const int usual = follows ? std::min({size.height, size.width, kImageNetSide}) : kImageNetSide;
    size.height = size.width = side.value_or(usual);
    chosen.shorter_side = size.height * kImageNetShorterSide / kImageNetSide;
  } else if (size.height == size.width) {
    chosen.shorter_side = size.height;
  }
  // The means and deviations are those of ImageNet in grey, of CIFAR-10, and of ImageNet.
  if (size.channels == 1) return {size, chosen.shorter_side, {0.449F, 0, 0}, {0.226F, 1, 1}};
  if (look.known == KnownSet::cifar_10) {
    return {size, chosen.shorter_side, {0.4914F, 0.4822F, 0.4465F}, {0.2023F, 0.1994F, 0.2010F}};
  }
  return {size, chosen.shorter_side, {0.485F, 0.456F, 0.406F}, {0.229F, 0.224F, 0.225F}};
}

int shorter_of(const ImageSize& size) { return std::min(size.height, size.width); }

// As timm rounds it.
int side_before_crop(const ImageSize& size, double crop_fraction) {
  return static_cast<int>(shorter_of(size) / crop_fraction);
}

Preprocessing saved_for(const Look& look, const ClassifierSettings& settings, const SavedModel& saved,
                        const Preprocessing& before) {
  Preprocessing chosen = before;
  const std::optional<int> side = given_side(look, settings, saved);
  if (saved.channels > 0) chosen.size.channels = saved.channels;
  // Fine-tuning takes the data's size, if the weights serve any.
  if (settings.fine_tunes() && (saved.exported || image_model_kind(settings.model).flat == nullptr)) {
    const Preprocessing own = recipe_for(look, settings, side, chosen.size.channels);
    chosen.size = own.size;
    if (!is_resized(look, own.size)) {
      chosen.shorter_side = own.shorter_side;
      return chosen;
    }
  } else if (side) {
    chosen.size.height = chosen.size.width = *side;
  }
  chosen.shorter_side = saved.crop_fraction
                            ? side_before_crop(chosen.size, *saved.crop_fraction)
                            : before.shorter_side * shorter_of(chosen.size) / shorter_of(before.size);
  return chosen;
}

void set_channels(std::array<float, 3>& values, const std::vector<double>& given, const char* flag,
                  int channels) {
  if (given.empty()) return;
  if (channels == 1 && std::ranges::count(given, given[0]) != std::ssize(given)) {
    fail<InputError>("{} has three numbers, but the model's input is grey: give one", flag);
  }
  for (size_t channel = 0; channel < values.size(); ++channel)
    values[channel] = static_cast<float>(given[channel % given.size()]);
}

}  // namespace

ReadOptions read_options(const ClassifierSettings& settings, const SavedModel& saved) {
  ReadOptions options{.cache_bytes = settings.cache_mb << 20,
                      .skip_unreadable = settings.skip_unreadable,
                      .threads = std::max(settings.workers.value_or(1), 1)};
  if (saved.card && (settings.resumes() || !settings.trains())) options.rules = saved.card->reading;
  options.rules.format_1_samples = options.rules.format_1_samples && settings.resumes();
  options.rules.applies_exif = options.rules.applies_exif && settings.applies_exif;
  return options;
}

DataSplits read_data(World& world, const ClassifierSettings& settings, const SavedModel& saved) {
  if (settings.download && world.local_rank() == 0) {
    world.take_time([&] { download_mnist(settings.data, settings.mirror); });
  }
  // Hosts may differ in --download, so every rank comes here.
  world.group().barrier();

  ReadOptions options = read_options(settings, saved);
  // Shared memory has small pages, which take longer to fill than MNIST takes to read. So two ranks keep a
  // copy each.
  const bool is_private = world.local_size() == 2 && settings.pipeline == Pipeline::digits &&
                          (settings.data.empty() || is_small_idx_set(settings.data));
  const std::string request =
      fmt::format("{}\n{}\n{}\n{}\n{}\n{}", settings.data, settings.dataset, options.cache_bytes,
                  options.skip_unreadable, options.rules.to_json(), is_private ? world.rank() : -1);
  DataSplits data = read_once_a_host(world, request, [&](int threads) {
    options.threads = std::max(options.threads, threads);
    return settings.pipeline == Pipeline::digits ? read_digits(settings, options)
                                                 : read_splits(locate_photographs(settings), options);
  });
  const std::string name = letters_of(settings.dataset);
  if (name == "cifar10") data.known = KnownSet::cifar_10;
  if (name == "cifar100") data.known = KnownSet::cifar_100;
  if (name.starts_with("tinyimagenet")) data.known = KnownSet::tiny_imagenet;
  return data;
}

Preprocessing choose_preprocessing(const Look& look, const ClassifierSettings& settings,
                                   const SavedModel& saved) {
  Preprocessing chosen = saved.preprocessing
                             ? saved_for(look, settings, saved, *saved.preprocessing)
                             : recipe_for(look, settings, given_side(look, settings, saved), saved.channels);
  set_channels(chosen.mean, settings.mean, "--mean", chosen.size.channels);
  set_channels(chosen.deviation, settings.deviation, "--std", chosen.size.channels);
  if (settings.crop_fraction) chosen.shorter_side = side_before_crop(chosen.size, *settings.crop_fraction);
  if (!settings.interpolation.empty()) {
    chosen.interpolation =
        settings.interpolation == "bicubic" ? Interpolation::bicubic : Interpolation::bilinear;
  }
  return chosen;
}

Augmentation choose_augmentation(const Look& look, const ImageSize& input, const ClassifierSettings& settings,
                                 const SavedModel& saved) {
  const bool photographs = settings.pipeline == Pipeline::photographs;
  Augmentation chosen;
  if (settings.resumes() && saved.card) {
    if (photographs || !saved.card->is_format_1()) chosen = saved.card->augmentation;
  } else if (photographs) {
    const bool resized = is_resized(look, input);
    // A class may be another's mirror image, unless the set is known.
    chosen = {.resized_crop = resized, .shift = resized ? 0 : kShift, .flip = look.known != KnownSet::other};
  }
  if (!settings.augments) chosen = {};
  chosen.flip = (chosen.flip || settings.flip) && !settings.no_flip;
  return chosen;
}

std::string describe(const Preprocessing& preprocessing, const SavedModel& saved) {
  const auto& [size, shorter_side, mean, deviation, interpolation] = preprocessing;
  return fmt::format(
      "Preprocessing{}: {} {}, {}; mean {}, std {}",
      saved.preprocessing ? " after " + saved.preprocessing_source : "",
      shorter_side == 0 ? "stretch to" : fmt::format("shorter side to {}, centre", shorter_side), size.str(),
      interpolation == Interpolation::bicubic ? "bicubic" : "bilinear",
      fmt::join(std::span(mean).first(size.channels), ","),
      fmt::join(std::span(deviation).first(size.channels), ","));
}

std::string describe(const Augmentation& augmentation, const ClassifierSettings& settings) {
  std::vector<std::string> parts;
  if (augmentation.resized_crop) parts.emplace_back("random resized crop");
  if (augmentation.shift > 0) parts.push_back(fmt::format("pad {} and random crop", augmentation.shift));
  if (augmentation.flip) parts.emplace_back("flip");
  if (settings.mixing.mixup > 0) parts.push_back(fmt::format("mixup {}", settings.mixing.mixup));
  if (settings.mixing.cutmix > 0) parts.push_back(fmt::format("cutmix {}", settings.mixing.cutmix));
  if (settings.label_smoothing > 0)
    parts.push_back(fmt::format("label smoothing {}", settings.label_smoothing));
  return parts.empty() ? "none" : fmt::format("{}", fmt::join(parts, ", "));
}

}  // namespace ringlet
