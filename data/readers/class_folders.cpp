// A folder of class folders, with or without train/ and val/ above them. In Tiny-ImageNet val/ is flat, and
// val_annotations.txt gives each picture's class.
#include <fmt/format.h>

#include <algorithm>
#include <map>

#include <ringlet/core/error.hpp>
#include <ringlet/core/file.hpp>
#include <ringlet/data/bytes.hpp>
#include <ringlet/data/readers/lines.hpp>
#include <ringlet/data/readers/pictures.hpp>
#include <ringlet/data/readers/readers.hpp>

namespace ringlet {
namespace {

using ByClass = std::map<std::string, std::vector<std::string>>;

// The subfolder with the first of these names, in any letter case.
std::optional<Path> subfolder(const Path& folder, std::initializer_list<std::string_view> names) {
  const Listing listing = list_folder(folder, /*searched=*/true);
  for (const std::string_view wanted : names) {
    for (const std::string& name : listing.folders) {
      if (lower_case(name) == wanted) return folder / name;
    }
  }
  return std::nullopt;
}

std::optional<Path> training_folder(const Path& root) {
  auto folder = subfolder(root, {"train", "training"});
  // Among other classes, "train" may be one itself: its pictures then lie right inside.
  if (folder && list_folder(*folder).folders.empty()) return std::nullopt;
  return folder;
}

bool names_a_split(const std::string& name) {
  const std::string lower = lower_case(name);
  const auto has = [&](std::string_view word) { return lower.find(word) != std::string::npos; };
  return has("train") || has("test") || has("pred") || has("valid") || lower.ends_with("val");
}

ByClass list_classes(const Path& folder, std::vector<std::string>& notices) {
  ByClass classes;
  const Listing listing = list_folder(folder);
  for (const std::string& name : listing.folders) {
    std::vector<std::string> pictures = pictures_under(folder / name);
    if (pictures.empty()) {
      notices.push_back(fmt::format("{} holds no pictures and is left out.", (folder / name).string()));
    } else {
      classes[name] = std::move(pictures);
    }
  }
  const auto loose =
      std::ranges::count_if(listing.files, [&](auto& name) { return is_picture(folder / name); });
  if (loose > 0) {
    notices.push_back(
        fmt::format("{} pictures in {} are in no class folder and are left out.", loose, folder.string()));
  }
  return classes;
}

// A line's first two cells.
std::pair<std::string, std::string> file_and_class(std::string_view line) {
  std::string_view delimiter = " ";
  for (const std::string_view mark : {",", "|", ";", "\t"}) {
    if (line.find(mark) != std::string_view::npos) delimiter = mark;
  }
  const auto take = [&] {
    line.remove_prefix(std::min(line.find_first_not_of(' '), line.size()));
    const std::string_view cell = line.substr(0, line.find(delimiter));
    line.remove_prefix(std::min(cell.size() + 1, line.size()));
    return std::string(trimmed(cell));
  };
  std::string file = take();
  return {std::move(file), take()};
}

// Lines that name none of the pictures, such as a header, are passed over. Every picture must have its line.
ByClass list_annotated(const Path& annotations, const std::vector<std::string>& pictures,
                       const ByClass& known) {
  std::map<std::string, std::string> class_of;
  for (const std::string& picture : pictures) class_of.emplace(Path(picture).filename(), "");
  Lines lines(annotations);
  if (const std::string kind = describe_content(lines.rest()); kind != "text") {
    fail<InputError>("{} is not a list of pictures and classes: it is {}", annotations.string(), kind);
  }
  while (const auto line = lines.next()) {
    const auto [file, name] = file_and_class(*line);
    const auto entry = class_of.find(file);
    if (entry == class_of.end()) continue;
    if (!known.contains(name)) {
      fail<InputError>("{}, line {}: the class '{}' has no training folder", annotations.string(),
                       lines.number(), name);
    }
    if (!entry->second.empty() && entry->second != name) {
      fail<InputError>("{}, line {}: {} is '{}' here and '{}' above", annotations.string(), lines.number(),
                       file, name, entry->second);
    }
    entry->second = name;
  }
  ByClass classes;
  for (const std::string& picture : pictures) {
    const std::string& name = class_of[Path(picture).filename()];
    if (name.empty()) fail<InputError>("{} has no line for {}", annotations.string(), picture);
    classes[name].push_back(picture);
  }
  return classes;
}

ByClass list_test_set(const Path& root, const ByClass& known, std::vector<std::string>& notices) {
  for (const std::string_view name : {"val", "valid", "validation", "test", "testing"}) {
    const std::optional<Path> folder = subfolder(root, {name});
    if (!folder) continue;
    // Scripts that sort Tiny-ImageNet's val/ by class make the folders in val/ or in val/images/.
    const bool in_images = !known.contains("images") && is_folder(*folder / "images");
    const Path annotations = *folder / "val_annotations.txt";
    if (in_images && is_file(annotations)) return list_annotated(annotations, pictures_under(*folder), known);

    ByClass classes = list_classes(*folder, notices);
    if (in_images) {
      classes.erase("images");
      classes.merge(list_classes(*folder / "images", notices));
    }
    for (const auto& [unknown, pictures] : classes) {
      if (known.contains(unknown)) continue;
      fail<InputError>("{} has the class '{}', which has no training folder", folder->string(), unknown);
    }
    if (!classes.empty()) return classes;
  }
  return {};
}

// Of the names and the sizes, since a streamed set is not read before training.
std::string fingerprint_of(const ByClass& classes) {
  uint32_t sum = 0;
  for (const auto& [name, pictures] : classes) {
    for (const std::string& picture : pictures) {
      std::error_code ignored;
      const std::string entry = fmt::format("{}/{}/{}", name, Path(picture).filename().string(),
                                            std::filesystem::file_size(picture, ignored));
      sum = checksum(entry.data(), entry.size(), sum);
    }
  }
  return fmt::format("{:08x}", sum);
}

}  // namespace

std::optional<DataSplits> read_class_folders(const Path& folder, const ReadOptions& options) {
  // An unpacked archive leaves one folder around the set.
  const Listing listing = list_folder(folder);
  const bool wrapped = listing.folders.size() == 1 && training_folder(folder / listing.folders.front());
  const Path root = wrapped ? folder / listing.folders.front() : folder;

  DataSplits data{.origin = root};
  const std::optional<Path> training = training_folder(root);
  const ByClass train = list_classes(training.value_or(root), data.notices);
  if (train.empty()) return std::nullopt;
  const ByClass test = training ? list_test_set(root, train, data.notices) : ByClass();
  for (const auto& [name, pictures] : train) data.classes.push_back(name);
  if (!training && train.size() > 1 && std::ranges::all_of(data.classes, names_a_split)) {
    fail<InputError>(
        "{} has the folders {}, which look like splits, not classes. Put the pictures in train/CLASS/ and "
        "val/CLASS/",
        root.string(), fmt::join(data.classes, ", "));
  }

  std::vector<std::string> paths;
  for (const auto& [set, classes] : {std::pair(&data.train, &train), std::pair(&data.test, &test)}) {
    for (const auto& [name, pictures] : *classes) {
      const auto label =
          static_cast<int32_t>(std::ranges::lower_bound(data.classes, name) - data.classes.begin());
      for (const std::string& picture : pictures) {
        set->samples.push_back({static_cast<int32_t>(paths.size()), label});
        paths.push_back(picture);
      }
    }
  }
  data.fingerprint = fingerprint_of(train);

  const Pictures pictures = open_pictures(std::move(paths), options);
  for (Dataset* set : {&data.train, &data.test}) {
    set->images = pictures.images;
    set->preprocessing.size = pictures.size;
    std::erase_if(set->samples, [&](const Sample& sample) { return pictures.skipped[sample.image]; });
  }
  data.mixed_sizes = pictures.mixed_sizes;
  data.notices.insert(data.notices.end(), pictures.notices.begin(), pictures.notices.end());
  return data;
}

}  // namespace ringlet
