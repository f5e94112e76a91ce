// Sets with a table for each split, such as train.csv and val.csv, or with shards of one.
#pragma once

#include <functional>

#include <ringlet/data/readers/readers.hpp>

namespace ringlet {

// Returns nothing for a table without labels, unless the reading predicts.
using ReadTable = std::function<Parts(const Path& file, Split split)>;

// Reads the training table and those named like it but for the split. `path` is that table, or the folder in
// which the user left it to be found. `names` are the tables of the same format there, perhaps in subfolders.
// Several candidates, or a missing shard, are an InputError.
Parts read_split_files(const Path& path, std::vector<std::string> names, const ReadTable& read,
                       Reading& reading);

// The names of the files in or beside `path` that have one of these endings, perhaps before ".gz".
std::vector<std::string> files_ending_in(const Path& path, std::initializer_list<std::string_view> endings);

[[noreturn]] void ask_which(const Path& folder, std::string_view what, const std::vector<std::string>& paths);

}  // namespace ringlet
