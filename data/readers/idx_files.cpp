#include <ringlet/data/readers/idx_files.hpp>

#include <algorithm>
#include <map>

#include <ringlet/data/encoding.hpp>
#include <ringlet/data/readers/split_files.hpp>

namespace ringlet {
namespace {

// As in "emnist-letters" + "-train" + "-images-idx3-ubyte.gz".
struct IdxName {
  std::string prefix;
  Split split;
  bool is_labels;
};

std::optional<IdxName> parse_name(const std::string& file_name) {
  const std::string name = case_folded(file_name);
  const size_t kind = std::min(name.rfind("images"), name.rfind("labels"));
  const bool says_idx = name.find("idx") != std::string::npos || name.find("ubyte") != std::string::npos;
  if (kind == std::string::npos || !says_idx) return {};
  for (const char* ending : {".partial", ".part", ".crdownload", ".md5", ".sha256", ".txt", ".csv"}) {
    if (name.ends_with(ending)) return {};
  }
  const auto without_separator = [](const std::string& text) {
    return text.substr(0, text.find_last_not_of("-_. ") + 1);
  };
  IdxName parsed{without_separator(name.substr(0, kind)), Split::train, name[kind] == 'l'};
  for (const auto& [word, split] : split_words()) {
    if (split == Split::unlabelled || !parsed.prefix.ends_with(word)) continue;
    // Only the three usual words count in the middle of another, as in "mnisttrain".
    const std::string before = parsed.prefix.substr(0, parsed.prefix.size() - word.size());
    const bool stands_alone = before.empty() || without_separator(before) != before;
    if (!stands_alone && word != "train" && word != "test" && word != "t10k") continue;
    parsed.split = split;
    parsed.prefix = without_separator(before);
    break;
  }
  return parsed;
}

// By prefix. Of a file and its .gz, the first in order is taken: the one that needs no unpacking.
std::map<std::string, IdxSet> sets_in(const Path& folder) {
  std::map<std::string, IdxSet> sets;
  const auto add = [&](const Path& file) {
    const std::optional<IdxName> name = parse_name(file.filename());
    if (!name) return;
    IdxPair& pair = sets[name->prefix][name->split];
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
      const Path& file = set.begin()->second.images;
      found[!prefix.empty() ? folder / prefix : sets.size() > 1 ? file : folder] = set;
    }
  };
  search(root);
  if (found.empty()) {
    for (const std::string& name : list_folder(root).folders) {
      // The last is what torchvision makes of a root such as data/mnist.
      for (const Path& folder : {root / name, root / name / "raw", root / name / "MNIST/raw"}) search(folder);
    }
  }
  if (found.empty()) return std::nullopt;
  if (found.size() == 1) return found.begin()->second;
  std::vector<std::string> choices;
  choices.reserve(found.size());
  for (const auto& [path, set] : found) choices.push_back(path);
  ask_which(root, "IDX sets", choices);
}

}  // namespace

std::optional<IdxSet> find_idx_set(const Path& path) {
  if (is_folder(path)) return only_set_under(path);
  const std::optional<IdxName> name = parse_name(path.filename());
  // It is either a file with an IDX name, or no file and perhaps a prefix.
  if (is_file(path) != name.has_value()) return std::nullopt;
  const auto sets = sets_in(folder_of(path));
  const auto named = sets.find(name ? name->prefix : case_folded(path.filename().string()));
  if (named == sets.end() || !path.has_filename()) return std::nullopt;
  IdxSet set = named->second;
  if (name) {
    IdxPair& pair = set[name->split];
    (name->is_labels ? pair.labels : pair.images) = path;
  }
  return set;
}

bool holds_plain_idx_set(const Path& folder) {
  IdxSet set = sets_in(folder)[""];
  return set[Split::train].whole() && set[Split::test].whole();
}

}  // namespace ringlet
