// CIFAR-10 and CIFAR-100, as pickles or binary records. An image is the red, green and blue planes of 32×32
// pixels.
#include <algorithm>
#include <cstring>

#include <ringlet/core/error.hpp>
#include <ringlet/core/file.hpp>
#include <ringlet/core/memory_limit.hpp>
#include <ringlet/data/encoding.hpp>
#include <ringlet/data/readers/known_sets.hpp>
#include <ringlet/data/readers/split_files.hpp>
#include <ringlet/io/npy.hpp>
#include <ringlet/io/pickle.hpp>

namespace ringlet {
namespace {

constexpr ImageSize kSize{3, 32, 32};
constexpr int64_t kPlane = int64_t{32} * 32, kImage = 3 * kPlane;

struct Edition {
  KnownSet set;
  std::string_view folder;
  std::string_view ending;  // ".bin", or none for pickles
  std::string_view names_file;

  bool is_10() const { return set == KnownSet::cifar_10; }
  int classes() const { return is_10() ? 10 : 100; }
  // CIFAR-100 has a coarse label before the fine one.
  int64_t record_bytes() const { return kImage + (is_10() ? 1 : 2); }

  // The last is the test set.
  std::vector<std::string> batches() const {
    std::vector<std::string> names = {"train", "test"};
    if (is_10()) {
      names = {"data_batch_1", "data_batch_2", "data_batch_3", "data_batch_4", "data_batch_5", "test_batch"};
    }
    for (std::string& name : names) name += ending;
    return names;
  }
};

constexpr Edition kEditions[] = {{KnownSet::cifar_10, "cifar-10-batches-bin", ".bin", ""},
                                 {KnownSet::cifar_10, "cifar-10-batches-py", "", "batches.meta"},
                                 {KnownSet::cifar_100, "cifar-100-binary", ".bin", "fine_label_names.txt"},
                                 {KnownSet::cifar_100, "cifar-100-python", "", "meta"}};

// Other files are called "train" and "train.bin" too, so those need a second sign.
bool is_batch(const Path& file, const Edition& edition) {
  if (std::ranges::count(edition.batches(), file.filename().string()) == 0 || !is_file(file)) return false;
  if (edition.is_10() || is_file(folder_of(file) / edition.names_file)) return true;
  const InputFile batch(file);
  return edition.ending.empty() ? is_pickle(batch.head(8)) : batch.size() % edition.record_bytes() == 0;
}

std::string read_whole(const Path& path, int copies) {
  require_memory(static_cast<double>(InputFile(path).size()) * copies, path.string());
  return read_file(path);
}

void interleave(const uint8_t* planes, uint8_t* pixels) {
  for (int channel = 0; channel < 3; ++channel) {
    for (int64_t i = 0; i < kPlane; ++i) pixels[3 * i + channel] = planes[channel * kPlane + i];
  }
}

void read_records(Part& part, const Edition& edition) {
  const InputFile file(part.path);
  std::vector<uint8_t> record(edition.record_bytes());
  if (file.size() == 0 || file.size() % record.size() != 0) {
    const std::string head = file.head(512);
    const bool begins_well = !head.empty() && static_cast<uint8_t>(head[0]) < (edition.is_10() ? 10 : 20);
    fail<InputError>("{} is not a whole number of CIFAR-{}'s {}-byte records: it is {}", file.path(),
                     edition.classes(), record.size(), begins_well ? "cut short" : describe_content(head));
  }
  require_memory(static_cast<double>(file.size()), file.path());
  part.rows = std::make_shared<PackedImages>(kSize, file.size() / record.size());
  const uint8_t* planes = &record[record.size() - kImage];
  for (int64_t index = 0; index < part.rows->count; ++index) {
    file.read(index * record.size(), std::as_writable_bytes(std::span(record)));
    part.labels.numbers.push_back(planes[-1]);
    interleave(planes, part.rows->at(index));
  }
}

// A pickled dictionary.
class PickledFile {
 public:
  explicit PickledFile(const Path& path)
      : path_(path), content_(read_whole(path, 4)), cursor_(content_, path_) {
    if (!is_pickle(content_)) {
      fail<InputError>("{} is not a pickle of CIFAR: it is {}", path_, describe_content(content_));
    }
    pickle_.emplace(cursor_);
  }

  const PickleValue& at(std::string_view key) const {
    const PickleValue* value = pickle_->root().find(key);
    if (value == nullptr) fail<InputError>("{} is not a pickle of CIFAR: it has no '{}'", path_, key);
    return *value;
  }

 private:
  std::string path_, content_;
  ByteCursor cursor_;
  std::optional<Pickle> pickle_;
};

void read_pickle(Part& part, const Edition& edition) {
  const PickledFile file(part.path);
  const NumpyArray data = pickled_array(file.at("data"), part.path);
  part.labels.numbers = pickled_integers(file.at(edition.is_10() ? "labels" : "fine_labels"), part.path);
  const int64_t count = std::ssize(part.labels.numbers);
  if (count == 0 || data.kind != 'u' || data.element_size != 1 || data.shape != std::vector{count, kImage}) {
    fail<InputError>("{} has {} labels, but not as many rows of {} bytes", part.path.string(), count, kImage);
  }
  part.rows = std::make_shared<PackedImages>(kSize, count);
  data.read(std::as_writable_bytes(std::span(part.rows->at(0), data.bytes())));
  std::vector<uint8_t> planes(kImage);
  for (int64_t index = 0; index < count; ++index) {
    std::memcpy(planes.data(), part.rows->at(index), kImage);
    interleave(planes.data(), part.rows->at(index));
  }
}

Part read_batch(Split split, const Path& path, const Edition& edition) {
  Part part{.split = split, .path = path};
  (edition.ending.empty() ? read_pickle : read_records)(part, edition);
  for (int64_t index = 0; index < part.size(); ++index) {
    const int64_t label = part.labels.numbers[index];
    if (label >= 0 && label < edition.classes()) continue;
    fail<InputError>("{}: record {} has label {}, and CIFAR-{}'s go up to {}", path.string(), index, label,
                     edition.classes(), edition.classes() - 1);
  }
  return part;
}

std::vector<std::string> read_names(const Path& folder, const Edition& edition) {
  std::vector<std::string> names;
  const Path file = folder / edition.names_file;
  if (!is_file(file)) {
    if (edition.is_10()) names.assign(std::begin(kCifar10Classes), std::end(kCifar10Classes));
  } else if (edition.ending.empty()) {
    const PickledFile meta(file);
    for (const PickleValue* name : meta.at(edition.is_10() ? "label_names" : "fine_label_names").items) {
      names.emplace_back(name->text);
    }
  } else {
    TextReader text(file);
    while (const auto line = text.next_line()) {
      if (!without_line_end(*line).empty()) names.emplace_back(without_line_end(*line));
    }
  }
  return names;
}

Parts read_set(const Path& folder, const Edition& edition, Reading& reading) {
  const std::vector<std::string> names = edition.batches();
  const auto is_there = [&](const std::string& name) { return is_file(folder / name); };
  // The test batch alone will do for scoring.
  const bool may_lack_some = reading.is_format_1() || std::none_of(names.begin(), names.end() - 1, is_there);
  if (const auto missing = std::ranges::find_if_not(names, is_there);
      missing != names.end() && !may_lack_some) {
    fail<InputError>("{} is missing: it is part of CIFAR-{}", (folder / *missing).string(),
                     edition.classes());
  }
  Parts parts;
  for (const std::string& name : names) {
    const Split split = name == names.back() ? Split::test : Split::train;
    if (is_there(name)) parts.push_back(read_batch(split, folder / name, edition));
  }
  reading.origin = folder;
  reading.known = edition.set;
  reading.label_names = read_names(folder, edition);
  return parts;
}

}  // namespace

Parts read_cifar(const Path& path, Reading& reading) {
  std::vector<std::pair<Path, const Edition*>> found;
  for (const Edition& edition : kEditions) {
    if (is_batch(path, edition)) {
      return reading.predicts ? Parts{read_batch(Split::train, path, edition)}
                              : read_set(folder_of(path), edition, reading);
    }
    const Path folder = is_folder(path / edition.folder) ? path / edition.folder : path;
    const auto is_there = [&](const std::string& name) { return is_batch(folder / name, edition); };
    // Two editions of one set are the same images.
    const bool is_new = found.empty() || (found.back().second->set != edition.set && !reading.is_format_1());
    if (is_new && std::ranges::any_of(edition.batches(), is_there)) found.emplace_back(folder, &edition);
  }
  if (found.size() > 1) ask_which(path, "CIFAR sets", {found[0].first, found[1].first});
  return found.empty() ? Parts() : read_set(found[0].first, *found[0].second, reading);
}

}  // namespace ringlet
