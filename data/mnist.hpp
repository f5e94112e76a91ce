// Finding and fetching MNIST. `load_mnist` is in dataset.hpp.
#pragma once

#include <string>

#include <ringlet/data/dataset.hpp>

namespace ringlet {

// The first of the usual folders that holds MNIST. With none, an InputError lists them.
std::string mnist_folder();

// Whether `path` has an IDX set no larger than MNIST, by the header of its training images.
bool is_small_idx_set(const std::string& path);

// For a first training run: MNIST from the usual folders, else Fashion-MNIST from Debian's package, else
// generated digits. `notices` says which.
DataSplits read_mnist_or_stand_in(const ReadOptions& options = {});

// Puts MNIST's four files into `folder`, or without one into the user's cache, unless `load_mnist` would
// find them anyway. `mirror` replaces the usual address. Several processes may call it at once.
void download_mnist(const std::string& folder, const std::string& mirror = "");

}  // namespace ringlet
