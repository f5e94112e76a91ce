#include <ringlet/data/dataset.hpp>

#include <cmath>

#include <ringlet/core/error.hpp>
#include <ringlet/core/random.hpp>
#include <ringlet/data/readers/pictures.hpp>
#include <ringlet/data/readers/readers.hpp>
#include <ringlet/data/readers/table.hpp>

namespace ringlet {
namespace {

std::optional<DataSplits> read_folder(const Path& folder, const ReadOptions& options) {
  if (auto data = read_idx_set(folder)) return data;
  if (auto data = read_cifar(folder)) return data;
  if (auto data = read_class_folders(folder, options)) return data;
  return read_csv_set(folder);
}

DataSplits read_any(const Path& path, const ReadOptions& options) {
  std::error_code problem;
  if (is_directory(path, problem)) {
    if (auto data = read_folder(path, options)) return *std::move(data);
    fail<InputError>(
        "{} holds no data set. Looked for IDX files such as train-images-idx3-ubyte.gz (there, in raw/, "
        "MNIST/raw/ and the other subfolders), CIFAR-10's data_batch_1.bin, class folders of pictures (there "
        "and in train/), and a pixel CSV",
        path.string());
  }
  if (auto data = read_idx_set(path)) return *std::move(data);
  if (problem) fail<InputError>("cannot read {}: {}", path.string(), problem.message());
  if (auto data = read_cifar(path)) return *std::move(data);
  return *read_csv_set(path);
}

}  // namespace

DataSplits read_splits(const std::string& path, const ReadOptions& options) {
  DataSplits data = read_any(path, options);
  data.rules = options.rules;
  if (data.is_cifar) data.known = KnownSet::cifar_10;
  return data;
}

Inputs read_inputs(const std::string& path, const ReadOptions& options) {
  Inputs inputs;
  if (is_folder(path) || is_picture(path)) {
    const std::vector<std::string> paths = is_folder(path) ? pictures_under(path) : std::vector{path};
    if (paths.empty()) fail<InputError>("{} holds no pictures", path);
    const Pictures pictures = open_pictures(paths, options);
    inputs = {{pictures.images, {}, {pictures.size}}, {}, pictures.mixed_sizes, pictures.notices};
    for (int32_t index = 0; index < std::ssize(paths); ++index) {
      if (pictures.skipped[index]) continue;
      inputs.images.samples.push_back({index, 0});
      inputs.names.push_back(paths[index]);
    }
    return inputs;
  }
  Table table = read_pixel_csv(path);
  table.labels.assign(table.images->count, 0);
  inputs = {.images = join_tables(table, std::nullopt).train, .notices = table.corrections};
  for (int64_t row = 1; row <= table.images->count; ++row) inputs.names.push_back(std::to_string(row));
  return inputs;
}

DataSplits load_images(const std::string& path, const ReadOptions& options) {
  DataSplits data = read_splits(path, options);
  if (data.test.samples.empty()) data.test = data.validation;
  if (data.test.samples.empty()) hold_out(data, options.held_out);
  return data;
}

void hold_out(DataSplits& data, double fraction) {
  constexpr uint64_t kSplitSeed = 42;
  if (fraction <= 0) return;
  const std::vector<Sample> all = std::move(data.train.samples);
  std::vector<int64_t> wanted(data.classes.size());
  for (const Sample& sample : all) ++wanted[sample.label];
  // A class of two or more is on both sides.
  for (int64_t& count : wanted) {
    count = std::min(std::max<int64_t>(std::llround(fraction * static_cast<double>(count)), 1), count - 1);
  }
  std::vector<bool> held(all.size());
  for (const int32_t index : Random({kSplitSeed}).permutation(std::ssize(all))) {
    held[index] = wanted[all[index].label]-- > 0;
  }

  data.train.samples.clear();
  data.test = data.train;
  for (size_t index = 0; index < all.size(); ++index) {
    (held[index] ? data.test : data.train).samples.push_back(all[index]);
  }
  data.notices.push_back(fmt::format("The data has no test set, so {} of its {} images are held out.",
                                     data.test.size(), all.size()));
}

}  // namespace ringlet
