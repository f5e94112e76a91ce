// Finds the four files of an IDX set, under any of the names and folders in which people keep them.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include <ringlet/core/error.hpp>
#include <ringlet/data/readers/idx.hpp>
#include <ringlet/data/readers/lines.hpp>
#include <ringlet/data/readers/readers.hpp>
#include <ringlet/data/readers/table.hpp>

namespace ringlet {
namespace {

// ---- Names

// As in "emnist-letters" + "-train" + "-images-idx3-ubyte.gz".
struct IdxName {
  std::string prefix;
  bool is_test, is_labels;
};

std::optional<IdxName> parse_name(const std::string& file_name) {
  const std::string name = lower_case(file_name);
  const size_t kind = std::min(name.rfind("images"), name.rfind("labels"));
  if (kind == std::string::npos || std::min(name.find("idx"), name.find("ubyte")) == std::string::npos)
    return {};
  for (const char* ending : {".partial", ".part", ".crdownload", ".md5", ".sha256", ".txt", ".csv"}) {
    if (name.ends_with(ending)) return {};
  }
  const auto without_separator = [](const std::string& text) {
    return text.substr(0, text.find_last_not_of("-_. ") + 1);
  };
  IdxName parsed{without_separator(name.substr(0, kind)), false, name[kind] == 'l'};
  for (const std::string_view split : {"train", "t10k", "test"}) {
    if (!parsed.prefix.ends_with(split)) continue;
    parsed.is_test = split != "train";
    parsed.prefix = without_separator(parsed.prefix.substr(0, parsed.prefix.size() - split.size()));
    break;
  }
  return parsed;
}

struct IdxPair {
  Path images, labels;

  bool whole() const { return !images.empty() && !labels.empty(); }
};

struct IdxSet {
  IdxPair train, test;
};

// By prefix. Of a file and its .gz, the first in order is taken: the one that needs no unpacking.
std::map<std::string, IdxSet> sets_in(const Path& folder) {
  std::map<std::string, IdxSet> sets;
  const auto add = [&](const Path& file) {
    const std::optional<IdxName> name = parse_name(file.filename());
    if (!name) return;
    IdxPair& pair = name->is_test ? sets[name->prefix].test : sets[name->prefix].train;
    Path& slot = name->is_labels ? pair.labels : pair.images;
    if (slot.empty()) slot = file;
  };
  const Listing listing = list_folder(folder, /*searched=*/true);
  for (const std::string& file : listing.files) add(folder / file);
  // Some archivers put each file into a folder of the same name.
  for (const std::string& name : listing.folders) {
    if (!parse_name(name)) continue;
    for (const std::string& file : list_folder(folder / name).files) add(folder / name / file);
  }
  return sets;
}

std::optional<IdxSet> only_set_under(const Path& root) {
  std::map<std::string, IdxSet> found;  // by the path that would choose it
  const auto search = [&](const Path& folder) {
    const auto sets = sets_in(folder);
    for (const auto& [prefix, set] : sets) {
      const Path& file = set.train.images.empty() ? set.test.images : set.train.images;
      found[!prefix.empty() ? folder / prefix : sets.size() > 1 ? file : folder] = set;
    }
  };
  search(root);
  if (found.empty()) {
    for (const std::string& name : list_folder(root).folders) {
      for (const Path& folder : {root / name, root / name / "raw"}) search(folder);
    }
  }
  if (found.empty()) return std::nullopt;
  if (found.size() == 1) return found.begin()->second;
  std::string choices;
  for (const auto& [path, set] : found) choices += "\n  " + path;
  fail<InputError>("{} holds several IDX sets. Which one? Give one of these paths:{}", root.string(),
                   choices);
}

std::optional<IdxSet> find_set(const Path& path) {
  if (is_folder(path)) return only_set_under(path);
  const std::optional<IdxName> name = parse_name(path.filename());
  if (is_file(path) != name.has_value()) return std::nullopt;
  const auto sets = sets_in(folder_of(path));
  const auto named = sets.find(name ? name->prefix : lower_case(path.filename().string()));
  if (named == sets.end() || !path.has_filename()) return std::nullopt;
  IdxSet set = named->second;
  if (name) {
    IdxPair& pair = name->is_test ? set.test : set.train;
    (name->is_labels ? pair.labels : pair.images) = path;
  }
  return set;
}

// ---- Content

// The values that stand for black and for white.
struct PixelRange {
  double low, high;
};

PixelRange range_of(const IdxArray& array, const Path& path) {
  PixelRange range{0, 1};
  for (int64_t i = 0; i < array.count(); ++i) {
    if (!std::isfinite(static_cast<float>(array[i]))) {
      fail<InputError>("{}: image {} has a pixel that is {}", path.string(),
                       i / (array.count() / array.sizes()[0]), array[i]);
    }
    range = {std::min(range.low, array[i]), std::max(range.high, array[i])};
  }
  if (range.low == 0 && range.high > 1 && range.high < 255) range.high = 255;
  return range;
}

ImageSize image_size(const IdxArray& array, const Path& path) {
  const std::vector<int> sizes(array.sizes().begin(), array.sizes().end());
  const auto is_channels = [](int size) { return size == 1 || size == 3; };
  if (sizes.size() == 2) {
    const auto side = static_cast<int>(std::sqrt(sizes[1]));
    return side * side == sizes[1] ? ImageSize{1, side, side} : ImageSize{1, 1, sizes[1]};
  }
  if (sizes.size() == 3) return {1, sizes[1], sizes[2]};
  if (sizes.size() == 4 && is_channels(sizes[3])) return {sizes[3], sizes[1], sizes[2]};
  if (sizes.size() == 4 && is_channels(sizes[1])) return {sizes[1], sizes[2], sizes[3]};
  fail<InputError>("{} holds an array of [{}], not grey or RGB images{}", path.string(),
                   fmt::join(sizes, ", "), sizes.size() == 1 ? ": it looks like a file of labels" : "");
}

// `range` comes from the first file that needs one, so that both halves of a set are scaled alike.
void read_images(Table& table, std::optional<PixelRange>& range) {
  const IdxArray array(read_content(table.path), table.path);
  const ImageSize size = image_size(array, table.path);
  const bool planar = size.channels == 3 && array.sizes()[3] != 3;
  if (array.bytes() && !planar) {
    table.images = std::make_shared<PackedImages>(size, array.sizes()[0], array.bytes());
    return;
  }

  PixelRange used{0, 255};
  if (!array.bytes()) used = *(range = range.value_or(range_of(array, table.path)));
  if (used.low != 0 || used.high != 255) {
    table.corrections.push_back(
        fmt::format("Pixels from {:g} to {:g} are scaled to bytes, 0 to 255.", used.low, used.high));
  }
  table.images = std::make_shared<PackedImages>(size, array.sizes()[0]);
  const int64_t plane = size.bytes() / size.channels;
  for (int64_t image = 0; image < table.images->count; ++image) {
    uint8_t* pixels = table.images->at(image);
    for (int64_t i = 0; i < size.bytes(); ++i) {
      const double scaled = (array[image * size.bytes() + i] - used.low) / (used.high - used.low) * 255;
      pixels[planar ? i % plane * 3 + i / plane : i] = std::lround(std::clamp(scaled, 0.0, 255.0));
    }
  }
}

std::vector<int64_t> read_labels(const Path& path) {
  const IdxArray array(read_content(path), path);
  // QMNIST's labels have eight columns, of which the first is the class.
  const int64_t columns = array.count() / array.sizes()[0];
  if (array.sizes().size() > 2 || (columns != 1 && columns != 8)) {
    fail<InputError>("{} holds an array of [{}], not one label for each image", path.string(),
                     fmt::join(array.sizes(), ", "));
  }
  std::vector<int64_t> labels(array.sizes()[0]);
  for (size_t index = 0; index < labels.size(); ++index) {
    const double label = array[static_cast<int64_t>(index) * columns];
    if (label != std::floor(label) || std::abs(label) > 1e15) {
      fail<InputError>("{}: label {} is {}, not a whole number", path.string(), index, label);
    }
    labels[index] = static_cast<int64_t>(label);
  }
  return labels;
}

std::optional<Table> read_pair(const IdxPair& pair, std::optional<PixelRange>& range) {
  if (pair.images.empty() && pair.labels.empty()) return std::nullopt;
  if (!pair.whole()) {
    fail<InputError>("{} has no file of {} beside it",
                     (pair.images.empty() ? pair.labels : pair.images).string(),
                     pair.images.empty() ? "images" : "labels");
  }
  Table table{.path = pair.images};
  read_images(table, range);
  table.labels = read_labels(pair.labels);
  if (table.images->count != std::ssize(table.labels)) {
    fail<InputError>("{} has {} images, but {} has {} labels", pair.images.string(), table.images->count,
                     pair.labels.string(), table.labels.size());
  }
  turn_emnist_upright(table);
  return table;
}

}  // namespace

std::optional<DataSplits> read_idx_set(const Path& path) {
  const std::optional<IdxSet> set = find_set(path);
  if (!set) return std::nullopt;
  std::optional<PixelRange> range;
  const std::optional<Table> train = read_pair(set->train, range);
  return join_tables(train, read_pair(set->test, range));
}

bool holds_plain_idx_set(const Path& folder) {
  const IdxSet set = sets_in(folder)[""];
  return set.train.whole() && set.test.whole();
}

}  // namespace ringlet
