#include <ringlet/data/readers/table.hpp>

#include <algorithm>
#include <numeric>

#include <ringlet/core/error.hpp>
#include <ringlet/data/bytes.hpp>
#include <ringlet/data/readers/lines.hpp>

namespace ringlet {
namespace {

constexpr int64_t kMostClasses = 1 << 16;

// The label that each class stands for, in order.
std::vector<int64_t> number_classes(const std::vector<const Table*>& tables, DataSplits& data) {
  std::vector<int64_t> values;
  for (const Table* table : tables) {
    for (const int64_t label : table->labels) {
      const auto place = std::ranges::lower_bound(values, label);
      if (place != values.end() && *place == label) continue;
      values.insert(place, label);
      if (std::ssize(values) > kMostClasses) {
        fail<InputError>("{} has more than {} different labels", table->path.string(), kMostClasses);
      }
    }
  }
  const bool counts_from_one =
      values.front() == 1 && values.back() == std::ssize(values) && values.size() > 1;
  if (counts_from_one || values.front() < 0 || values.back() >= kMostClasses) {
    data.corrections.push_back(fmt::format("The labels run from {} to {}; they are numbered 0 to {}.",
                                           values.front(), values.back(), values.size() - 1));
  } else {
    // A label is its own class, even if a small set lacks some of those below it.
    values.resize(values.back() + 1);
    std::iota(values.begin(), values.end(), 0);
  }
  return values;
}

Dataset to_dataset(const Table& table, const std::vector<int64_t>& classes) {
  Dataset set{.images = table.images, .preprocessing = {.size = table.images->size}};
  set.samples.reserve(table.labels.size());
  for (const int64_t label : table.labels) {
    set.samples.push_back({static_cast<int32_t>(set.size()),
                           static_cast<int32_t>(std::ranges::lower_bound(classes, label) - classes.begin())});
  }
  return set;
}

}  // namespace

void turn_emnist_upright(Table& table) {
  PackedImages& images = *table.images;
  if (!lower_case(table.path.filename().string()).starts_with("emnist") || images.size.channels != 1) return;
  const int64_t height = images.size.width, width = images.size.height;
  std::vector<uint8_t> stored(images.size.bytes());
  for (int64_t index = 0; index < images.count; ++index) {
    uint8_t* pixels = images.at(index);
    std::copy_n(pixels, stored.size(), stored.begin());
    for (int64_t y = 0; y < height; ++y) {
      for (int64_t x = 0; x < width; ++x) pixels[y * width + x] = stored[x * height + y];
    }
  }
  std::swap(images.size.height, images.size.width);
  table.corrections.emplace_back("EMNIST stores its images transposed; they are turned upright.");
}

DataSplits join_tables(const std::optional<Table>& train, const std::optional<Table>& test) {
  std::vector<const Table*> tables;
  if (train) tables.push_back(&*train);
  if (test) tables.push_back(&*test);
  const Table &first = *tables.front(), &last = *tables.back();
  if (first.images->size != last.images->size) {
    fail<InputError>("{} has {} images, but {} has {} ones", first.path.string(), first.images->size.str(),
                     last.path.string(), last.images->size.str());
  }

  DataSplits data{.origin = first.path, .corrections = first.corrections};
  for (const std::string& correction : last.corrections) {
    if (std::ranges::count(data.corrections, correction) == 0) data.corrections.push_back(correction);
  }
  const std::vector<int64_t> classes = number_classes(tables, data);
  for (const int64_t label : classes) data.classes.push_back(std::to_string(label));
  data.train.preprocessing.size = data.test.preprocessing.size = first.images->size;
  if (train) data.train = to_dataset(*train, classes);
  if (test) data.test = to_dataset(*test, classes);

  const uint32_t pixels = checksum(first.images->at(0), first.images->count * first.images->size.bytes());
  const uint32_t labels = checksum(first.labels.data(), first.labels.size() * sizeof(int64_t));
  data.fingerprint = fmt::format("{:08x}{:08x}", pixels, labels);
  return data;
}

}  // namespace ringlet
