#include <ringlet/io/json_text.hpp>

#include <fmt/core.h>

#include <cmath>
#include <cstring>

#include <nlohmann/json.hpp>

namespace ringlet {

std::string json_string(const std::string& text) {
  // The library is built unoptimized here, and each save has many settings and long lists of hashes.
  constexpr const char* kPlain = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ _-+.,:/[]()";
  if (std::strspn(text.c_str(), kPlain) == text.size()) return '"' + text + '"';
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::string json_number(double number) { return std::isfinite(number) ? fmt::format("{}", number) : "null"; }

}  // namespace ringlet
