#include <ringlet/data/readers/picture_folders.hpp>

#include <algorithm>

#include <map>

#include <ringlet/data/class_names.hpp>
#include <ringlet/data/encoding.hpp>
#include <ringlet/data/readers/split_files.hpp>

namespace ringlet {
namespace {

using Names = std::vector<std::string>;

// `seen` keeps a link that leads back up from being followed for ever.
void collect(const Path& folder, const Reading& reading, std::set<Path>& seen, Names& found) {
  std::error_code ignored;
  if (!seen.insert(canonical(folder, ignored)).second) return;
  const Listing listing = list_folder(folder);
  refuse_broken_links(folder, listing, reading);
  for (const std::string& file : listing.files) {
    if (const Path path = folder / file; is_picture(path)) found.push_back(path);
  }
  for (const std::string& name : listing.folders) collect(folder / name, reading, seen, found);
}

bool has_loose_pictures(const Listing& listing) {
  return std::ranges::any_of(listing.files, has_picture_ending);
}

// By their names, and not far down: the folder may be large and about anything.
bool holds_pictures(const Path& folder, int depth = 4) {
  const Listing listing = list_folder(folder, /*searched=*/true);
  return has_loose_pictures(listing) ||
         (depth > 0 && std::ranges::any_of(listing.folders, [&](const std::string& name) {
            return holds_pictures(folder / name, depth - 1);
          }));
}

Names subfolders(const Path& folder) { return list_folder(folder, /*searched=*/true).folders; }

// Unpacking leaves folders such as train/train/.
Path without_doubles(Path folder) {
  const std::optional<SplitName> outer = split_in(folder.filename().string());
  const Names inside = subfolders(folder);
  if (inside.size() != 1) return folder;
  const std::optional<SplitName> inner = split_in(inside[0]);
  const bool is_double =
      inner && inner->split == outer->split && (inner->is_plain || inside[0] == folder.filename());
  return is_double ? folder / inside[0] : folder;
}

// Among classes, "train" or "bullet_train" may be one itself. A split has classes in it, or only splits
// beside it.
std::optional<Path> training_folder(const Path& root) {
  const Names names = subfolders(root);
  const auto is_other_split = [](const std::string& name) {
    const std::optional<SplitName> named = split_in(name);
    return named && named->split != Split::train;
  };
  std::map<int, Names> by_certainty;
  for (const std::string& name : names) {
    const std::optional<SplitName> named = split_in(name);
    if (!named || named->split != Split::train) continue;
    const size_t classes = subfolders(without_doubles(root / name)).size();
    const bool among_splits = names.size() == 1 || std::ranges::any_of(names, is_other_split);
    if (classes == 0 || (!among_splits && (classes == 1 || !named->is_plain))) continue;
    const bool is_bare = case_folded(name) == split_words()[named->rank].word;
    by_certainty[is_bare ? 0 : named->is_plain ? 1 : 2].push_back(root / name);
  }
  if (by_certainty.empty()) return std::nullopt;
  const Names& best = by_certainty.begin()->second;
  if (best.size() > 1) ask_which(root, "training folders", best);
  return without_doubles(best.front());
}

// Whether a folder with a split's name, which lies among the folders `classes`, is a split.
bool is_split_among_classes(const Path& folder, const SplitName& named, const Names& classes, bool at_top) {
  const auto is_class = [&](const std::string& name) {
    return name != folder.filename() && match_class(classes, name);
  };
  if (named.split == Split::train) return false;
  if (std::ranges::any_of(subfolders(without_doubles(folder)), is_class)) return true;
  return at_top && named.is_plain &&
         !(case_folded(folder.filename().string()) == "valid" && is_class("invalid"));
}

// Those runs knew a few bare names, only beside a training folder, and scored the first that had labels.
FolderLayout find_layout_of_format_1(const Path& folder) {
  const auto subfolder = [](const Path& root, std::string_view wanted) -> std::optional<Path> {
    const Names names = subfolders(root);
    const auto found = std::ranges::find(names, wanted, case_folded);
    return found == names.end() ? std::nullopt : std::optional(root / *found);
  };
  const auto training_in = [&](const Path& root) {
    std::optional<Path> found = subfolder(root, "train");
    if (!found) found = subfolder(root, "training");
    return found && !subfolders(*found).empty() ? found : std::nullopt;
  };
  const Names names = subfolders(folder);
  const Path root = names.size() == 1 && training_in(folder / names[0]) ? folder / names[0] : folder;
  FolderLayout layout{.root = root, .training = training_in(root).value_or(root)};
  layout.classes = subfolders(layout.training);
  for (const char* name : {"val", "valid", "validation", "test", "testing"}) {
    const std::optional<Path> other = subfolder(root, name);
    if (other && layout.training != root) layout.others.emplace_back(Split::test, *other);
  }
  return layout;
}

}  // namespace

std::vector<std::string> pictures_under(const Path& folder, const Reading& reading) {
  std::error_code ignored;
  std::set<Path> seen = {canonical(folder / "..", ignored)};
  Names found;
  collect(folder, reading, seen, found);
  return found;
}

void refuse_broken_links(const Path& folder, const Listing& listing, const Reading& reading) {
  constexpr std::string_view kNotes[] = {".txt", ".md", ".json", ".xml"};
  for (const std::string& name : listing.broken_links) {
    const bool is_note = std::ranges::count(kNotes, Path(name).extension().string()) > 0;
    if (!is_note && !has_picture_ending(name) && !reading.is_format_1()) fail_as_broken_link(folder / name);
  }
}

void name_unused_folders(const Path& root, const std::set<Path>& used, Reading& reading) {
  for (const std::string& name : subfolders(root)) {
    const Path folder = root / name;
    const auto next = used.lower_bound(folder);
    if (next != used.end() && *next == folder) continue;
    if (next != used.end() && next->native().starts_with(folder.native() + '/')) {
      name_unused_folders(folder, used, reading);
    } else if (holds_pictures(folder)) {
      reading.leave_out(folder, "has pictures, but is no class or labelled split,");
    }
  }
}

FolderLayout find_layout(const Path& folder, const Reading& reading) {
  if (reading.is_format_1()) return find_layout_of_format_1(folder);
  constexpr int kMostWrappers = 3;
  FolderLayout layout{.root = folder};
  std::optional<Path> training = training_folder(folder);
  // An unpacked archive leaves a folder around the set.
  Path inner = folder;
  for (int depth = 0; depth < kMostWrappers && !training && subfolders(inner).size() == 1; ++depth) {
    inner /= subfolders(inner).front();
    training = training_folder(inner);
    const Listing listing = list_folder(inner);
    if (training || (listing.folders.size() > 1 && !has_loose_pictures(listing))) layout.root = inner;
  }
  layout.training = training.value_or(layout.root);

  std::multimap<std::pair<bool, size_t>, std::pair<Split, Path>> others;
  const auto add = [&](const SplitName& named, const Path& path) {
    others.insert({{!named.is_plain, named.rank}, {named.split, without_doubles(path)}});
  };
  for (const std::string& name : training ? subfolders(layout.root) : Names()) {
    if (const auto named = split_in(name); named && named->split != Split::train) {
      add(*named, layout.root / name);
    }
  }
  const Names inside = subfolders(layout.training);
  for (const std::string& name : inside) {
    const std::optional<SplitName> named = split_in(name);
    if (named && is_split_among_classes(layout.training / name, *named, inside, !training)) {
      add(*named, layout.training / name);
    } else {
      layout.classes.push_back(name);
    }
  }
  for (const auto& [preference, other] : others) {
    if (other.first != Split::unlabelled) layout.others.push_back(other);
  }
  std::ranges::stable_sort(layout.others, {}, &std::pair<Split, Path>::first);
  return layout;
}

}  // namespace ringlet
