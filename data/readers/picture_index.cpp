#include <ringlet/data/readers/picture_index.hpp>

#include <algorithm>

#include <ringlet/data/encoding.hpp>
#include <ringlet/data/readers/picture_folders.hpp>

namespace ringlet {
namespace {

std::string_view without_ending(std::string_view name) {
  return has_picture_ending(name) ? name.substr(0, name.rfind('.')) : name;
}

std::string_view folders_of(std::string_view path) { return path.substr(0, path.rfind('/') + 1); }

// Spreadsheets drop the zeros in front of a number.
std::string stem_of(std::string_view path) {
  std::string_view stem = without_ending(path.substr(folders_of(path).size()));
  while (stem.size() > 1 && stem[0] == '0' &&
         stem.find_first_not_of("0123456789") == std::string_view::npos) {
    stem.remove_prefix(1);
  }
  return std::string(stem);
}

}  // namespace

PictureIndex::PictureIndex(const Path& root, const Reading& reading) {
  for (std::string& path : pictures_under(root, reading)) {
    const std::string relative = '/' + composed(Path(path).lexically_relative(root).string());
    const std::optional<SplitName> named = split_in(folders_of(relative));
    if (named) splits_.insert(named->split);
    by_stem_.insert(
        {stem_of(relative), {std::move(path), relative, named ? std::optional(named->split) : std::nullopt}});
  }
}

std::vector<const PictureIndex::Entry*> PictureIndex::find(std::string_view cell,
                                                           std::optional<Split> split) const {
  std::string wanted = '/' + composed(cell);
  std::ranges::replace(wanted, '\\', '/');
  wanted = Path(wanted).lexically_normal();
  const std::string_view folders = folders_of(wanted);

  std::map<int, std::vector<const Entry*>, std::greater<>> by_fit;
  const auto [first, last] = by_stem_.equal_range(stem_of(wanted));
  for (auto item = first; item != last; ++item) {
    const Entry& entry = item->second;
    // A table may give more of a path than lies under the root, or less.
    const std::string_view own = folders_of(entry.relative);
    if (!own.ends_with(folders) && !folders.ends_with(own)) continue;
    const bool in_own_split = entry.split == split.value_or(Split::train);
    const bool in_other_split = split && splits_.contains(*split) && entry.split && !in_own_split;
    if (folders == "/" && in_other_split) continue;
    const std::string_view name = std::string_view(entry.relative).substr(own.size());
    const std::string_view wanted_name = std::string_view(wanted).substr(folders.size());
    if (has_picture_ending(wanted_name) && case_folded(name) != case_folded(wanted_name)) continue;
    const bool is_exact = name == wanted_name || without_ending(name) == wanted_name;
    by_fit[4 * int{own == folders} + 2 * int{in_own_split} + int{is_exact}].push_back(&entry);
  }
  return by_fit.empty() ? std::vector<const Entry*>() : by_fit.begin()->second;
}

}  // namespace ringlet
