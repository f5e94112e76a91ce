#include <ringlet/data/readers/idx_files.hpp>

#include <algorithm>
#include <map>

#include <ringlet/core/error.hpp>
#include <ringlet/data/readers/lines.hpp>

namespace ringlet {
namespace {

// As in "emnist-letters" + "-train" + "-images-idx3-ubyte.gz".
struct IdxName {
  std::string prefix;
  bool is_test, is_labels;
};

std::optional<IdxName> parse_name(const std::string& file_name) {
  const std::string name = lower_case(file_name);
  const size_t kind = std::min(name.rfind("images"), name.rfind("labels"));
  const bool says_idx = name.find("idx") != std::string::npos || name.find("ubyte") != std::string::npos;
  if (kind == std::string::npos || !says_idx) return {};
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
      // The last is what torchvision makes of a root such as data/mnist.
      for (const Path& folder : {root / name, root / name / "raw", root / name / "MNIST/raw"}) search(folder);
    }
  }
  if (found.empty()) return std::nullopt;
  if (found.size() == 1) return found.begin()->second;
  std::string choices;
  for (const auto& [path, set] : found) choices += "\n  " + path;
  fail<InputError>("{} holds several IDX sets. Which one? Give one of these paths:{}", root.string(),
                   choices);
}

}  // namespace

std::optional<IdxSet> find_idx_set(const Path& path) {
  if (is_folder(path)) return only_set_under(path);
  const std::optional<IdxName> name = parse_name(path.filename());
  // It is either a file with an IDX name, or no file and perhaps a prefix.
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

bool holds_plain_idx_set(const Path& folder) {
  const IdxSet set = sets_in(folder)[""];
  return set.train.whole() && set.test.whole();
}

}  // namespace ringlet
