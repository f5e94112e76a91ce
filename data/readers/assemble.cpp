// From the parts that a reader found to a data set.
#include <algorithm>
#include <map>

#include <ringlet/core/error.hpp>
#include <ringlet/core/memory_limit.hpp>
#include <ringlet/data/bytes.hpp>
#include <ringlet/data/encoding.hpp>
#include <ringlet/data/readers/classes.hpp>
#include <ringlet/data/readers/known_sets.hpp>
#include <ringlet/data/readers/pictures.hpp>

namespace ringlet {
namespace {

Dataset& set_of(DataSplits& data, Split split) {
  return split == Split::train ? data.train : split == Split::validation ? data.validation : data.test;
}

void transpose(PackedImages& images) {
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
}

// EMNIST stores its images column by column. Only the name of the training file tells.
void turn_emnist_upright(Parts& parts, Reading& reading) {
  const Path& first = parts.front().path;
  const bool says_emnist = case_folded(first.filename().string()).starts_with("emnist");
  std::optional<bool>& transposed = reading.rules().transposed;
  if (parts.front().rows->size.channels != 1) return;
  if (!transposed) transposed = says_emnist;
  if (*transposed) {
    for (Part& part : parts) {
      transpose(*part.rows);
      part.rows_checksum.reset();
    }
    reading.announce_correction("EMNIST stores its images transposed; they are turned upright.");
  } else if (says_emnist) {
    reading.notices.push_back(fmt::format(
        "{} is named like EMNIST, but its images are not transposed, since the training images were not.",
        first.string()));
  }
}

// Takes the rows out of the parts.
std::shared_ptr<PackedImages> join(std::span<Part> parts, int64_t count) {
  if (parts.size() == 1) return parts.front().rows;
  const ImageSize size = parts.front().rows->size;
  require_memory(static_cast<double>(count * size.bytes()), parts.front().path.string());
  auto joined = std::make_shared<PackedImages>(size, count);
  uint8_t* out = joined->at(0);
  for (Part& part : parts) {
    out = std::copy_n(part.rows->at(0), part.rows->count * size.bytes(), out);
    part.rows.reset();
  }
  return joined;
}

// Both of these give each set its images, and return each set's fingerprint.
std::map<Split, std::string> place_rows(Parts& parts, DataSplits& data, Reading& reading) {
  for (const Part& part : parts) {
    if (part.rows->size == parts.front().rows->size) continue;
    fail<InputError>("{} has {} images, but {} has {} ones", parts.front().path.string(),
                     parts.front().rows->size.str(), part.path.string(), part.rows->size.str());
  }
  turn_emnist_upright(parts, reading);
  data.train.preprocessing.size = parts.front().rows->size;
  std::map<Split, std::string> fingerprints;
  for (auto first = parts.begin(), end = first; first != parts.end(); first = end) {
    uint32_t labels = 0;
    for (; end != parts.end() && end->split == first->split; ++end) {
      const auto& [numbers, words] = end->labels;
      labels = checksum(numbers.data(), numbers.size() * sizeof(int64_t), labels);
      if (!numbers.empty()) continue;
      for (const std::string& word : words) labels = checksum(word.c_str(), word.size() + 1, labels);
    }
    Dataset& set = set_of(data, first->split);
    const std::shared_ptr<PackedImages> rows = join({first, end}, set.size());
    set.images = rows;
    const std::optional<uint32_t> known = end - first == 1 ? first->rows_checksum : std::nullopt;
    const uint32_t pixels = known ? *known : checksum(rows->at(0), rows->count * rows->size.bytes());
    fingerprints[first->split] = fmt::format("{:08x}{:08x}", pixels, labels);
  }
  return fingerprints;
}

std::map<Split, std::string> place_pictures(Parts& parts, DataSplits& data, Reading& reading) {
  std::vector<Picture> files;
  for (Part& part : parts) std::ranges::move(part.pictures, std::back_inserter(files));
  parts.clear();

  // The fingerprint is of names and sizes, since a streamed set is not read before training.
  std::map<Split, std::string> fingerprints;
  int32_t next = 0;
  for (const Split split : {Split::train, Split::validation, Split::test}) {
    uint32_t sum = 0;
    for (Sample& sample : set_of(data, split).samples) {
      const Picture& file = files[sample.image = next++];
      std::error_code ignored;
      const std::string entry =
          fmt::format("{}/{}/{}", data.classes[sample.label], Path(file.name).filename().string(),
                      file.spool ? file.size : std::filesystem::file_size(file.name, ignored));
      sum = checksum(entry.data(), entry.size(), sum);
    }
    if (set_of(data, split).size() > 0) fingerprints[split] = fmt::format("{:08x}", sum);
  }

  const Pictures pictures = open_pictures(std::move(files), data.train.samples.size(), reading);
  for (Dataset* set : {&data.train, &data.validation, &data.test}) {
    set->images = pictures.images;
    std::erase_if(set->samples, [&](const Sample& sample) { return pictures.skipped[sample.image]; });
  }
  data.train.preprocessing.size = pictures.size;
  data.mixed_sizes = pictures.mixed_sizes;
  return fingerprints;
}

}  // namespace

void Reading::announce_correction(const std::string& sentence) {
  if (std::ranges::count(corrections, sentence) == 0) corrections.push_back(sentence);
}

void Reading::leave_out(const Path& path, std::string_view reason) {
  notices.push_back(fmt::format("{} {} and is left out.", path.string(), reason));
}

DataSplits assemble(Parts parts, Reading& reading) {
  int64_t total = 0;
  for (Part& part : parts) {
    if (part.size() == 0) fail<InputError>("{} has no images", part.path.string());
    total += part.size();
    if (total > INT32_MAX) {
      fail<InputError>("{} has more than {} images", part.path.string(), INT32_MAX);
    }
    if (reading.predicts) part.split = Split::train;
  }
  require_memory(static_cast<double>(total) * 2 * sizeof(Sample), parts.front().path.string());
  std::ranges::stable_sort(parts, {}, &Part::split);

  DataSplits data{.origin = reading.origin.empty() ? parts.front().path.string() : reading.origin};
  Classes classes =
      reading.predicts ? Classes{{""}, std::vector<int32_t>(total)} : number_classes(parts, reading);
  data.classes = std::move(classes.names);
  auto label = classes.labels.begin();
  for (const Part& part : parts) {
    std::vector<Sample>& samples = set_of(data, part.split).samples;
    if (samples.empty()) samples.reserve(part.size());
    for (int64_t row = 0; row < part.size(); ++row) {
      samples.push_back({static_cast<int32_t>(samples.size()), *label++});
    }
  }

  const auto fingerprints = (parts.front().rows ? place_rows : place_pictures)(parts, data, reading);
  data.fingerprint = fingerprints.begin()->second;
  if (const auto scored = fingerprints.upper_bound(Split::train); scored != fingerprints.end()) {
    data.scored_fingerprint = scored->second;
  }
  data.validation.preprocessing = data.test.preprocessing = data.train.preprocessing;
  data.known = reading.known == KnownSet::other ? recognize_set(data) : reading.known;
  data.rules = reading.rules();
  data.corrections = reading.corrections;
  data.notices = reading.notices;
  return data;
}

}  // namespace ringlet
