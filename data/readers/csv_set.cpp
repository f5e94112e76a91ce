// Finds a training CSV, and the test CSV beside it.
#include <fmt/format.h>

#include <ringlet/core/error.hpp>
#include <ringlet/data/readers/lines.hpp>
#include <ringlet/data/readers/readers.hpp>
#include <ringlet/data/readers/table.hpp>

namespace ringlet {
namespace {

std::optional<Path> training_file_in(const Path& folder) {
  std::vector<std::string> tables, for_training;
  for (const std::string& file : list_folder(folder).files) {
    std::string name = lower_case(file);
    if (name.ends_with(".gz")) name.resize(name.size() - 3);
    if (!name.ends_with(".csv") && !name.ends_with(".tsv")) continue;
    tables.push_back(folder / file);
    if (name.find("train") != std::string::npos) for_training.push_back(folder / file);
  }
  const std::vector<std::string>& choices = for_training.empty() ? tables : for_training;
  if (choices.empty()) return std::nullopt;
  if (choices.size() == 1) return choices.front();
  fail<InputError>("{} holds several CSV files. Which one? Give one of these paths:\n  {}", folder.string(),
                   fmt::join(choices, "\n  "));
}

// Those named like `train`, but for that word.
std::vector<Path> test_files_beside(const Path& train) {
  constexpr std::string_view kWord = "train";
  const std::string name = lower_case(train.filename().string());
  const size_t word = name.rfind(kWord);
  if (word == std::string::npos) return {};
  std::vector<Path> found;
  const Listing listing = list_folder(folder_of(train), /*searched=*/true);
  for (const char* other : {"test", "t10k", "val", "valid", "validation"}) {
    const std::string wanted = std::string(name).replace(word, kWord.size(), other);
    for (const std::string& file : listing.files) {
      if (lower_case(file) == wanted) found.push_back(train.parent_path() / file);
    }
  }
  return found;
}

}  // namespace

std::optional<DataSplits> read_csv_set(const Path& path) {
  const std::optional<Path> file = is_folder(path) ? training_file_in(path) : path;
  if (!file) return std::nullopt;
  const Table train = read_pixel_csv(*file);
  if (train.labels.empty()) {
    fail<InputError>("{} has {} pixels in a row and no label, so it serves only for --predict",
                     file->string(), train.images->size.bytes());
  }
  for (const Path& candidate : test_files_beside(*file)) {
    // Kaggle's test.csv has no labels.
    if (const Table test = read_pixel_csv(candidate); !test.labels.empty()) return join_tables(train, test);
  }
  return join_tables(train, std::nullopt);
}

}  // namespace ringlet
