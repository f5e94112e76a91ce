// Fetching MNIST. `load_mnist` is in dataset.hpp.
#pragma once

#include <string>

namespace ringlet {

// Puts MNIST's four files into `folder`, or without one into the user's cache, unless `load_mnist` would
// find them anyway. `mirror` replaces the usual address. Several processes may call it at once.
void download_mnist(const std::string& folder, const std::string& mirror = "");

}  // namespace ringlet
