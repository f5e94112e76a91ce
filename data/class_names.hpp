// One class may be spelled in several ways.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ringlet {

// The place of the class that is `name` in any Unicode form, or else of the only one that is `name` in
// another letter case.
std::optional<size_t> match_class(const std::vector<std::string>& classes, std::string_view name);

}  // namespace ringlet
