#include <ringlet/core/printable.hpp>

#include <fmt/core.h>
#include <utf8proc.h>

#include <algorithm>

namespace ringlet {
namespace {

bool is_control(int32_t code) {
  const bool reorders = (code >= 0x202a && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  return reorders || utf8proc_category(code) == UTF8PROC_CATEGORY_CC;
}

// Takes characters off `text` until the result has `most` bytes.
std::string take_escaped(std::string_view& text, std::string_view spared, size_t most) {
  std::string result;
  while (!text.empty() && result.size() < most) {
    int32_t code = 0;
    const auto length =
        utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &code);
    if (length < 1) {
      result += fmt::format("\\x{:02x}", static_cast<uint8_t>(text[0]));
    } else if (!is_control(code) || spared.find(text[0]) != std::string_view::npos) {
      result += text.substr(0, length);
    } else {
      result += length == 1 ? fmt::format("\\x{:02x}", code) : fmt::format("\\u{:04x}", code);
    }
    text.remove_prefix(std::max<utf8proc_ssize_t>(length, 1));
  }
  return result;
}

}  // namespace

std::string printable(std::string_view text) { return take_escaped(text, "\n\t", std::string::npos); }

std::string shown(std::string_view name) {
  constexpr size_t kLongest = 120;
  const std::string start = take_escaped(name, "", kLongest);
  return fmt::format("'{}{}'", start, name.empty() ? "" : "...");
}

std::string without_password(std::string_view text) {
  // A password that its owner did not escape may hold any character, so the last @ ends it.
  const size_t end = text.rfind('@');
  if (end == std::string_view::npos) return std::string(text);
  const size_t scheme = text.substr(0, end).find("://");
  if (scheme != std::string_view::npos)
    return fmt::format("{}***{}", text.substr(0, scheme + 3), text.substr(end));
  // libcurl also takes user:password@host with no scheme.
  const size_t start = text.find_last_of(" =", text.find(':')) + 1;
  if (text.find(':') > end || text.substr(start).starts_with('/')) return std::string(text);
  return fmt::format("{}***{}", text.substr(0, start), text.substr(end));
}

}  // namespace ringlet
