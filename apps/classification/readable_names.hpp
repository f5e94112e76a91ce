// Some sets call their classes by ids, and have a list of what those mean.
#pragma once

#include <string>
#include <vector>

namespace ringlet {

// Each class as "goldfish (n01443537)", if a list in or above the data's folder `origin` has it. Otherwise it
// stays as it is. Weights and --predict keep the ids.
std::vector<std::string> readable_names(std::vector<std::string> classes, const std::string& origin);

}  // namespace ringlet
