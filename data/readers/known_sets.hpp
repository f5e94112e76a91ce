// The sets that have recipes of their own are known by their size and classes, whatever their format.
#pragma once

#include <string_view>

#include <ringlet/data/dataset.hpp>

namespace ringlet {

inline constexpr std::string_view kCifar10Classes[] = {"airplane", "automobile", "bird",  "cat",  "deer",
                                                       "dog",      "frog",       "horse", "ship", "truck"};

KnownSet recognize_set(const DataSplits& data);

}  // namespace ringlet
