// One reader for each kind of data set. Each returns nothing when `path` holds no set of its kind, and throws
// an InputError when it holds one that cannot be used.
#pragma once

#include <optional>

#include <ringlet/data/dataset.hpp>
#include <ringlet/data/readers/folders.hpp>

namespace ringlet {

// `path` is whatever `find_idx_set` takes.
std::optional<DataSplits> read_idx_set(const Path& path);

// `path` is a folder or the training file.
std::optional<DataSplits> read_csv_set(const Path& path);

// `path` is a folder or one file of the set.
std::optional<DataSplits> read_cifar(const Path& path);

std::optional<DataSplits> read_class_folders(const Path& folder, const ReadOptions& options);

// Ten learnable classes, for a machine without data.
DataSplits generate_digits();

}  // namespace ringlet
