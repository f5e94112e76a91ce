#include <ringlet/data/readers/split_files.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <set>

#include <ringlet/core/error.hpp>
#include <ringlet/data/encoding.hpp>

namespace ringlet {
namespace {

constexpr std::string_view kDigits = "0123456789", kOf = "-of-";

// The files of each table, by the name that they share.
using Tables = std::map<std::string, std::vector<std::string>>;

std::string without_gz(std::string_view file) {
  std::string name = case_folded(file);
  if (name.ends_with(".gz")) name.resize(name.size() - 3);
  return name;
}

// "train" for "train-00001-of-00004.parquet", "train/" for "train/0001.parquet", and "train" for
// "Train.csv.gz".
std::string table_name(const std::string& file) {
  const Path path = without_gz(file);
  std::string stem = path.stem();
  const bool is_numbered = stem.starts_with("part-") || stem.find_first_not_of(kDigits) == std::string::npos;
  if (const size_t of = stem.find(kOf);
      of != std::string::npos && kDigits.find(stem[of + 4]) != std::string::npos) {
    stem.resize(stem.find_last_not_of(kDigits, of - 1) + 1);
  } else if (is_numbered && path.extension() == ".parquet") {
    stem.clear();
  }
  return path.parent_path() / stem;
}

// Shards must all be there. Of a file and its copies in other forms, the first is enough.
std::vector<std::string> whole_table(const Path& folder, std::vector<std::string> files) {
  const std::string first = files.front();
  const size_t of = first.rfind(kOf);
  size_t expected = 0;
  if (of != std::string::npos) {
    std::from_chars(&first[of + kOf.size()], first.data() + first.size(), expected);
  }
  if (expected == 0 && !first.ends_with(".parquet")) return {first};
  std::ranges::sort(files);
  if (expected == 0 || files.size() == expected) return files;

  const size_t start = first.find_last_not_of(kDigits, of - 1) + 1;
  for (size_t shard = 0; shard <= files.size() && shard < expected; ++shard) {
    const std::string name = fmt::format("{}{:0{}}", first.substr(0, start), shard, of - start);
    if (std::ranges::none_of(files, [&](const std::string& file) { return file.starts_with(name); })) {
      fail<InputError>("{}{} is missing: {} of the {} shards are there", (folder / name).string(),
                       first.substr(of), files.size(), expected);
    }
  }
  fail<InputError>("{} is one of {} shards, but {} files are named like it", (folder / first).string(),
                   expected, files.size());
}

std::string training_table(const Path& folder, const Tables& tables) {
  std::vector<std::string> for_training, without_split, all;
  for (const auto& [name, files] : tables) {
    all.push_back(name);
    if (name.find("train") != std::string::npos) for_training.push_back(name);
    if (!split_in(name)) without_split.push_back(name);
  }
  std::vector<std::string>& choices = !for_training.empty()    ? for_training
                                      : !without_split.empty() ? without_split
                                                               : all;
  if (choices.size() == 1) return choices.front();
  for (std::string& choice : choices) choice = folder / tables.at(choice).front();
  ask_which(folder, "tables", choices);
}

using NamedSplits = std::vector<std::pair<std::string, Split>>;

// In order of preference. In a folder that the user gave, a bare "val.csv" belongs to any training table.
NamedSplits other_tables(const std::string& training, const Tables& tables, bool takes_plain_names) {
  NamedSplits others;
  const size_t start = training.rfind("train");
  for (const auto& [word, split] : split_words()) {
    for (const std::string_view own : {"train", "training"}) {
      if (start == std::string::npos || training.compare(start, own.size(), own) != 0) continue;
      others.emplace_back(std::string(training).replace(start, own.size(), word), split);
    }
  }
  for (const auto& [name, files] : tables) {
    const std::optional<SplitName> named = split_in(name);
    if (takes_plain_names && named && named->is_plain) others.emplace_back(name, named->split);
  }
  std::erase_if(others, [](const auto& other) { return other.second == Split::unlabelled; });
  return others;
}

// Those runs scored one table, the first of these.
NamedSplits other_tables_in_format_1(const std::string& training) {
  NamedSplits others;
  const size_t start = training.rfind("train");
  for (const char* word : {"test", "t10k", "val", "valid", "validation"}) {
    if (start != std::string::npos) {
      others.emplace_back(std::string(training).replace(start, 5, word), Split::test);
    }
  }
  return others;
}

}  // namespace

Parts read_split_files(const Path& path, std::vector<std::string> names, const ReadTable& read,
                       Reading& reading) {
  const bool whole_folder = is_folder(path);
  if (!whole_folder && reading.predicts) return read(path, Split::train);
  const Path folder = whole_folder ? path : path.parent_path();
  if (!whole_folder) {
    std::erase(names, path.filename());
    names.insert(names.begin(), path.filename());
  }
  Tables tables;
  for (const std::string& name : names) tables[table_name(name)].push_back(name);
  if (tables.empty()) return {};

  Parts parts;
  std::set<Split> filled;
  const auto take = [&](const std::string& name, Split split) {
    const std::vector<std::string> files = std::move(tables.extract(name).mapped());
    const size_t before = parts.size();
    for (const std::string& file : whole_table(folder, files)) {
      Parts found = read(folder / file, split);
      if (found.empty() && (split == Split::train || parts.size() > before)) {
        fail<InputError>(
            "{} has no label for its images, so it serves only for --predict. A column of labels should be "
            "called 'label'",
            (folder / file).string());
      }
      if (found.empty()) return reading.leave_out(folder / file, "has no labels");
      for (Part& part : found) {
        filled.insert(part.split);
        parts.push_back(std::move(part));
      }
    }
  };
  if (reading.predicts) {
    while (!tables.empty()) take(std::string(tables.begin()->first), Split::train);
    return parts;
  }

  const std::string training = whole_folder ? training_table(folder, tables) : table_name(path.filename());
  take(training, Split::train);
  for (const auto& [name, split] : reading.is_format_1() ? other_tables_in_format_1(training)
                                                         : other_tables(training, tables, whole_folder)) {
    if (tables.contains(name) && !filled.contains(split)) take(name, split);
  }
  for (const auto& [name, files] : tables) {
    if (whole_folder) reading.leave_out(folder / files.front(), "is not one of the set's splits");
  }
  return parts;
}

std::vector<std::string> files_ending_in(const Path& path, std::initializer_list<std::string_view> endings) {
  std::vector<std::string> names =
      list_folder(is_folder(path) ? path : folder_of(path), /*searched=*/true).files;
  std::erase_if(names, [&](const std::string& file) {
    const std::string name = without_gz(file);
    // Kaggle's sample_submission.csv has made-up labels.
    return name.find("submission") != std::string::npos ||
           std::ranges::none_of(endings, [&](std::string_view ending) { return name.ends_with(ending); });
  });
  return names;
}

void ask_which(const Path& folder, std::string_view what, const std::vector<std::string>& paths) {
  fail<InputError>("{} holds several {}. Which one? Give one of these paths:\n  {}", folder.string(), what,
                   fmt::join(paths, "\n  "));
}

}  // namespace ringlet
