#include <apps/classification/pipeline.hpp>

#include <algorithm>
#include <cctype>
#include <map>

#include <ringlet/core/error.hpp>
#include <ringlet/data/encoding.hpp>
#include <ringlet/data/mnist.hpp>
#include <ringlet/data/readers/folders.hpp>
#include <ringlet/io/json_text.hpp>

namespace ringlet {
namespace {

// Photographs of one size, up to this side, are used at that size. Others are cropped and resized.
constexpr int kLargestOwnSide = 128;
constexpr int kImageNetSide = 224, kImageNetShorterSide = 256;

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
    fail<InputError>("give --data: Tiny-ImageNet, CIFAR-10's binary files, or a folder of class folders");
  }
  if (!settings.data.empty()) return folder_for(settings.dataset, settings.data).value_or(settings.data);
  for (const char* root : {"datasets", "data", "."}) {
    if (const auto folder = folder_for(settings.dataset, root)) return *folder;
  }
  fail<InputError>("there is no folder for --dataset {} in datasets/, data/ or this folder; give --data",
                   settings.dataset);
}

}  // namespace

DataSplits read_data(World& world, Pipeline pipeline, const ClassifierSettings& settings) {
  if (settings.download && world.local_rank() == 0) {
    world.take_time([&] { download_mnist(settings.data, settings.mirror); });
  }
  // Hosts may differ in --download, so every rank comes here.
  world.group().barrier();

  const ReadOptions options{.held_out = 0,
                            .cache_bytes = settings.cache_mb << 20,
                            .skip_unreadable = settings.skip_unreadable,
                            .threads = std::max(world.threads(), settings.workers.value_or(0))};
  DataSplits data;
  world.take_time([&] {
    data = pipeline == Pipeline::digits ? load_mnist(settings.data, options)
                                        : load_images(locate_photographs(settings), options);
  });
  data.is_cifar = data.known == KnownSet::cifar_10 || letters_of(settings.dataset) == "cifar10";
  return data;
}

Preprocessing choose_preprocessing(Pipeline pipeline, const DataSplits& data, std::optional<int> image_size,
                                   const SavedModel& saved) {
  const ImageSize own = data.train.preprocessing.size;
  Preprocessing chosen{.size = own};
  ImageSize& size = chosen.size;
  if (image_size) size.height = size.width = *image_size;
  const bool is_resized = data.mixed_sizes || size != own;
  if (saved.channels > 0) size.channels = saved.channels;
  if (pipeline == Pipeline::digits) return chosen;

  if (is_resized || std::max(own.height, own.width) > kLargestOwnSide) {
    size.height = size.width = image_size.value_or(std::min({own.height, own.width, kImageNetSide}));
    chosen.shorter_side = size.height * kImageNetShorterSide / kImageNetSide;
  } else if (own.height == own.width) {
    chosen.shorter_side = own.height;
  }
  // The means and deviations are those of ImageNet in grey, of CIFAR-10, and of ImageNet.
  if (size.channels == 1) return {size, chosen.shorter_side, {0.449F, 0, 0}, {0.226F, 1, 1}};
  if (data.is_cifar) {
    return {size, chosen.shorter_side, {0.4914F, 0.4822F, 0.4465F}, {0.2023F, 0.1994F, 0.2010F}};
  }
  return {size, chosen.shorter_side, {0.485F, 0.456F, 0.406F}, {0.229F, 0.224F, 0.225F}};
}

Preprocessing at_size(Preprocessing saved, std::optional<int> image_size) {
  if (!image_size) return saved;
  saved.shorter_side = saved.shorter_side * *image_size / saved.size.height;
  saved.size.height = saved.size.width = *image_size;
  return saved;
}

Augmentation choose_augmentation(const Preprocessing& preprocessing) {
  if (preprocessing.fits(preprocessing.size)) return {.shift = 4, .flip = true};
  return {.resized_crop = true, .flip = true};
}

void adopt_classes(DataSplits& data, const SavedModel& saved, const std::string& weights) {
  // Weights from elsewhere name no classes: with as many as the data has, they are taken to be in its order.
  if (saved.classes.empty() || (!saved.card && saved.classes.size() == data.classes.size())) return;
  // Saving replaced whatever is not UTF-8 in a name, so both sides are compared as JSON.
  std::map<std::string, int32_t> label_of;
  for (size_t label = 0; label < saved.classes.size(); ++label) {
    label_of.emplace(json_string(saved.classes[label]), label);
  }
  std::vector<int32_t> labels;
  for (const std::string& name : data.classes) {
    const auto found = label_of.find(json_string(name));
    labels.push_back(found == label_of.end() ? -1 : found->second);
  }
  for (Sample& sample : data.test.samples) {
    if (labels[sample.label] < 0) {
      fail<InputError>("{} has {} classes, and the data's class '{}' (one of {}) is not among them", weights,
                       saved.classes.size(), data.classes[sample.label], data.classes.size());
    }
    sample.label = labels[sample.label];
  }
  data.classes = saved.classes;
}

}  // namespace ringlet
