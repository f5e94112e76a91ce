// A folder for each class, with or without train/ and val/ above them. In Tiny-ImageNet val/ is flat, and
// val_annotations.txt gives each picture's class.
#include <fmt/format.h>

#include <algorithm>
#include <map>

#include <ringlet/core/file.hpp>
#include <ringlet/core/printable.hpp>
#include <ringlet/data/class_names.hpp>
#include <ringlet/data/readers/cells.hpp>
#include <ringlet/data/readers/picture_folders.hpp>

namespace ringlet {
namespace {

using Names = std::vector<std::string>;
using ByClass = std::map<std::string, Names>;

// `known` has the training classes, by which those of other splits are spelled and so ordered.
std::string class_called(const std::string& name, const Names& known, const Reading& reading) {
  if (reading.is_format_1()) return name;
  const std::optional<size_t> match = match_class(known, name);
  return match ? known[*match] : composed(name);
}

ByClass list_classes(const Path& folder, const Names& folders, const Names& known, Reading& reading) {
  const Listing listing = list_folder(folder);
  ByClass classes;
  for (const std::string& name : folders) {
    Names pictures = pictures_under(folder / name, reading);
    if (pictures.empty()) {
      reading.leave_out(folder / name, "holds no pictures");
    } else {
      std::ranges::move(pictures, std::back_inserter(classes[class_called(name, known, reading)]));
    }
  }
  if (classes.empty()) return classes;
  refuse_broken_links(folder, listing, reading);
  const auto loose =
      std::ranges::count_if(listing.files, [&](auto& name) { return is_picture(folder / name); });
  if (loose > 0) {
    reading.notices.push_back(
        fmt::format("{} pictures in {} are in no class folder and are left out.", loose, folder.string()));
  }
  return classes;
}

// Lines that name none of the pictures, such as a header, are passed over. Every picture must have its line.
ByClass list_annotated(const Path& annotations, const Names& pictures, const Names& known,
                       const Reading& reading) {
  std::map<std::string, std::string, std::less<>> class_of;
  for (const std::string& picture : pictures) class_of.emplace(Path(picture).filename(), "");
  if (const std::string kind = describe_content(TextReader(annotations).peek()); kind != "text") {
    fail<InputError>("{} is not a list of pictures and classes: it is {}", annotations.string(), kind);
  }
  Rows rows(annotations);
  while (const Cells* cells = rows.next()) {
    const auto entry = class_of.find(bare(cells->front()));
    if (entry == class_of.end()) continue;
    const std::string name =
        class_called(std::string(cells->size() > 1 ? bare((*cells)[1]) : ""), known, reading);
    if (!std::ranges::binary_search(known, name)) {
      fail<InputError>("{}: the class {} has no training folder", rows.place(), shown(name));
    }
    if (!entry->second.empty() && entry->second != name) {
      fail<InputError>("{}: {} is {} here and {} above", rows.place(), entry->first, shown(name),
                       shown(entry->second));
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

ByClass list_other_split(const Path& folder, const Names& known, Reading& reading) {
  refuse_broken_links(folder, list_folder(folder), reading);
  Names folders = list_folder(folder).folders;
  // Scripts that sort Tiny-ImageNet's val/ by class make the folders in val/ or in val/images/.
  const bool in_images = !match_class(known, "images") && std::erase(folders, "images") > 0;
  const Path annotations = folder / "val_annotations.txt";
  if (in_images && is_file(annotations)) {
    return list_annotated(annotations, pictures_under(folder, reading), known, reading);
  }
  ByClass classes = list_classes(folder, folders, known, reading);
  if (in_images) {
    classes.merge(list_classes(folder / "images", list_folder(folder / "images").folders, known, reading));
  }
  return classes;
}

Part to_part(Split split, const Path& folder, ByClass classes) {
  Part part{.split = split, .path = folder};
  for (auto& [name, pictures] : classes) {
    part.labels.words.insert(part.labels.words.end(), pictures.size(), name);
    for (std::string& picture : pictures) part.pictures.push_back({std::move(picture)});
  }
  return part;
}

Parts read_folders(const Path& path, size_t fewest_classes, Reading& reading) {
  if (!is_folder(path)) return {};
  const FolderLayout layout = find_layout(path, reading);
  ByClass train = list_classes(layout.training, layout.classes, {}, reading);
  Names known;
  for (const auto& [name, pictures] : train) known.push_back(name);
  const auto is_split = [](const std::string& name) { return split_in(name).has_value(); };
  if (layout.training == layout.root && !known.empty() && std::ranges::all_of(known, is_split) &&
      fewest_classes == 1) {
    fail<InputError>(
        "{} has the folders {}, which look like splits, not classes. Put the pictures in train/CLASS/ and "
        "val/CLASS/, "
        "or add a table of their labels",
        layout.root.string(), fmt::join(list_folder(layout.root).folders, ", "));
  }
  if (known.size() < fewest_classes) return {};

  Parts parts;
  parts.push_back(to_part(Split::train, layout.training, std::move(train)));
  std::set<Path> used;
  for (const std::string& name : layout.classes) used.insert(layout.training / name);
  for (const auto& [split, folder] : layout.others) {
    if (parts.back().split == split) continue;
    ByClass classes = list_other_split(folder, known, reading);
    // Unlabelled test pictures are often put into one folder with any name, for tools that need a class.
    const bool is_unlabelled =
        split == Split::test && classes.size() == 1 && !match_class(known, classes.begin()->first);
    if (classes.empty() || is_unlabelled) continue;
    parts.push_back(to_part(split, folder, std::move(classes)));
    used.insert(folder);
  }
  name_unused_folders(layout.root, used, reading);
  reading.origin = layout.root;
  return parts;
}

}  // namespace

Parts read_class_folders(const Path& path, Reading& reading) { return read_folders(path, 2, reading); }
Parts read_lone_class_folder(const Path& path, Reading& reading) { return read_folders(path, 1, reading); }

}  // namespace ringlet
