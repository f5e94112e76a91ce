// Finds the files of an IDX set, under any of the names and folders in which people keep them.
#pragma once

#include <map>
#include <optional>

#include <ringlet/data/readers/folders.hpp>
#include <ringlet/data/readers/split_names.hpp>

namespace ringlet {

// A file that was not found has an empty path.
struct IdxPair {
  Path images, labels;

  bool whole() const { return !images.empty() && !labels.empty(); }
};

using IdxSet = std::map<Split, IdxPair>;

// `path` is a folder, one file of the set, or the start of their names, as in `gzip/emnist-letters`. A folder
// with several sets is an InputError that lists them.
std::optional<IdxSet> find_idx_set(const Path& path);

// Whether `folder` itself has both halves of an IDX set whose names have no prefix, as MNIST's have none.
bool holds_plain_idx_set(const Path& folder);

}  // namespace ringlet
