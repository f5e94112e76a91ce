#include <ringlet/data/class_names.hpp>

#include <algorithm>

#include <ringlet/data/encoding.hpp>

namespace ringlet {

std::optional<size_t> match_class(const std::vector<std::string>& classes, std::string_view name) {
  auto found = std::ranges::find(classes, name);
  if (found == classes.end()) found = std::ranges::find(classes, composed(name), composed);
  if (found == classes.end() && std::ranges::count(classes, case_folded(name), case_folded) == 1) {
    found = std::ranges::find(classes, case_folded(name), case_folded);
  }
  if (found == classes.end()) return std::nullopt;
  return found - classes.begin();
}

}  // namespace ringlet
