// Which files a set of text consists of, and what each is for.
#pragma once

#include <string>
#include <vector>

namespace ringlet {

struct TextFiles {
  std::vector<std::string> train, validation, test;  // each in order of name
  std::vector<std::string> unused;                   // what the folders hold besides, litter aside
};

// A file among `paths` is for training. A folder stands for the files below it, whose names may give their
// split, as in val.csv, test/a.txt or train-00000-of-00002.parquet. Throws an InputError for a folder that
// has no text, a dangling link, or a numbered shard that is missing.
TextFiles find_text_files(const std::vector<std::string>& paths);

// For a set that is all of one split.
std::vector<std::string> all_text_files(const std::vector<std::string>& paths);

// As in "a.txt and 2 more files".
std::string name_of_files(const std::vector<std::string>& files);

}  // namespace ringlet
