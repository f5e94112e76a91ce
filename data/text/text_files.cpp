#include <ringlet/data/text/text_files.hpp>

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <set>

#include <ringlet/core/error.hpp>
#include <ringlet/data/encoding.hpp>

namespace ringlet {
namespace {

namespace fs = std::filesystem;
using Files = std::vector<std::string>;

enum class Role { none, train, validation, test };

bool is_among(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::count(words, word) > 0;
}

bool is_litter(const std::string& name) {
  return name.starts_with('.') || name.ends_with('~') ||
         is_among(case_folded(name), {"__macosx", "__pycache__", "thumbs.db", "desktop.ini", "_success",
                                      "_metadata", "_common_metadata"});
}

// What is published beside a set.
bool describes_the_set(const fs::path& file) {
  return is_among(case_folded(file.stem().string()), {"readme", "license", "licence", "citation",
                                                      "dataset_info", "dataset_infos", "dataset_dict"}) ||
         is_among(file.extension().string(),
                  {".py", ".ipynb", ".sh", ".yaml", ".yml", ".lock", ".md5", ".crc"});
}

void list_below(const fs::path& folder, std::set<fs::path>& visited, Files& files) {
  std::error_code error;
  if (!visited.insert(fs::canonical(folder, error)).second) return;  // a link that leads back
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    if (is_litter(entry.path().filename())) continue;
    std::error_code unreachable;
    if (!fs::exists(entry.path(), unreachable)) {
      fail<InputError>("{} is a link to something that is not there", entry.path().string());
    }
    if (entry.is_directory()) {
      list_below(entry.path(), visited, files);
    } else {
      files.push_back(entry.path());
    }
  }
  if (error) fail<InputError>("cannot read {}: {}", folder.string(), error.message());
}

// A name such as train-00001-of-00004.parquet says how many siblings it has.
void refuse_missing_shards(const Files& files) {
  std::map<std::pair<std::string, int>, int> found;
  for (const std::string& file : files) {
    const std::string name = fs::path(file).filename();
    const size_t of = name.rfind("-of-");
    if (of == name.npos || of == 0) continue;
    const size_t number = name.find_last_not_of("0123456789", of - 1) + 1;
    const long count = std::strtol(name.c_str() + of + 4, nullptr, 10);
    if (of - number < 4 || count < 1 || count > 1'000'000) continue;  // "1-of-3" may well be a title
    ++found[{(fs::path(file).parent_path() / name.substr(0, number)).string(), static_cast<int>(count)}];
  }
  for (const auto& [series, count] : found) {
    if (count >= series.second) continue;
    fail<InputError>("{}* has only {} of its {} shards; to use a part, give each file with its own flag",
                     series.first, count, series.second);
  }
}

Files files_below(const std::string& folder, Files& unused) {
  Files files, text;
  std::set<fs::path> visited;
  list_below(folder, visited, files);
  for (std::string& file : files) (describes_the_set(file) ? unused : text).push_back(std::move(file));
  if (text.empty()) fail<InputError>("{} is a folder without files of text", folder);
  refuse_missing_shards(text);
  return text;
}

// By the first word of a folder's or the file's name, or by any of their words.
Role role_of(const fs::path& relative, bool any_word) {
  for (const fs::path& part : relative) {
    const std::string name = case_folded(part.string());
    const auto is_letter = [](unsigned char c) { return std::isalpha(c) != 0 || c > 127; };
    for (auto start = name.begin(); start != name.end();) {
      const auto end = std::find_if_not(start, name.end(), is_letter);
      const std::string_view word(start, end);
      if (is_among(word, {"train", "training"})) return Role::train;
      if (is_among(word, {"val", "valid", "validation", "dev", "eval"})) return Role::validation;
      if (is_among(word, {"test", "testing"})) return Role::test;
      start = any_word ? std::find_if(end, name.end(), is_letter) : name.end();
    }
  }
  return Role::none;
}

void add_folder(const std::string& folder, TextFiles& found) {
  const Files files = files_below(folder, found.unused);
  const auto count = [&](Role role, bool any_word) {
    return std::ranges::count(files, role, [&](const fs::path& file) {
      return role_of(file.lexically_relative(folder), any_word);
    });
  };
  // wiki.train.txt names a split, but night-train.txt beside emma.txt does not.
  const bool any_word = count(Role::none, true) == 0 && count(Role::train, true) > 0;
  const bool names_train = count(Role::train, any_word) > 0;
  const bool has_splits = count(Role::validation, any_word) + count(Role::test, any_word) > 0 &&
                          (names_train || count(Role::none, any_word) > 0);
  for (const std::string& file : files) {
    const Role role = has_splits ? role_of(fs::path(file).lexically_relative(folder), any_word) : Role::train;
    Files& others = role == Role::none && names_train ? found.unused : found.train;
    (role == Role::validation ? found.validation : role == Role::test ? found.test : others).push_back(file);
  }
}

bool is_folder(const std::string& path) {
  std::error_code error;
  return fs::is_directory(path, error);
}

}  // namespace

TextFiles find_text_files(const Files& paths) {
  TextFiles found;
  for (const std::string& path : paths) {
    if (is_folder(path)) {
      add_folder(path, found);
    } else {
      found.train.push_back(path);
    }
  }
  for (Files* files : {&found.train, &found.validation, &found.test, &found.unused})
    std::ranges::sort(*files);
  return found;
}

Files all_text_files(const Files& paths) {
  Files files, unused;
  for (const std::string& path : paths) {
    const Files more = is_folder(path) ? files_below(path, unused) : Files{path};
    files.insert(files.end(), more.begin(), more.end());
  }
  std::ranges::sort(files);
  return files;
}

std::string name_of_files(const Files& files) {
  if (files.size() <= 2) return files.size() == 1 ? files[0] : files.at(0) + " and " + files[1];
  return fmt::format("{} and {} more files", files[0], files.size() - 1);
}

}  // namespace ringlet
