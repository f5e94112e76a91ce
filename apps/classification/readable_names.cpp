#include <apps/classification/readable_names.hpp>

#include <map>

#include <ringlet/core/error.hpp>
#include <ringlet/data/encoding.hpp>
#include <ringlet/data/readers/folders.hpp>
#include <ringlet/launch/report.hpp>

namespace ringlet {
namespace {

using Meanings = std::map<std::string, std::string, std::less<>>;

// A line has an id, the separator, and synonyms with commas between them.
struct WordList {
  const char* name;
  char separator;
  int most_folders_up;
};

// Tiny-ImageNet's lies beside train/, and that of Kaggle's ImageNet above ILSVRC/Data/CLS-LOC/train/.
constexpr WordList kLists[] = {{"words.txt", '\t', 1}, {"LOC_synset_mapping.txt", ' ', 4}};

// Fills in those that are still empty.
void look_up(Meanings& meanings, const Path& path, char separator) {
  TextReader reader(path);
  while (const auto next = reader.next_line()) {
    const std::string_view line = without_line_end(*next);
    const size_t end = line.find(separator);
    const auto wanted = meanings.find(line.substr(0, end));
    if (end == std::string_view::npos || wanted == meanings.end() || !wanted->second.empty()) continue;
    const std::string_view synonyms = line.substr(end + 1);
    wanted->second = synonyms.substr(0, synonyms.find(','));
  }
}

}  // namespace

std::vector<std::string> readable_names(std::vector<std::string> classes, const std::string& origin) {
  Meanings meanings;
  for (const std::string& id : classes) meanings[id];
  for (const auto& [name, separator, most_folders_up] : kLists) {
    Path folder = is_folder(origin) ? Path(origin) : folder_of(origin);
    for (int up = 0; up <= most_folders_up; ++up, folder /= "..") {
      try {
        if (is_file(folder / name)) look_up(meanings, folder / name, separator);
      } catch (const InputError& error) {
        tell_user(fmt::format("the report shows classes by their ids: {}", error.what()));
      }
    }
  }
  for (std::string& id : classes) {
    if (const std::string& meaning = meanings[id]; !meaning.empty() && meaning != id)
      id = fmt::format("{} ({})", meaning, id);
  }
  return classes;
}

}  // namespace ringlet
