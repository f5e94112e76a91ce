#include <ringlet/data/text/unicode.hpp>

#include <utf8proc.h>

#include <algorithm>
#include <utility>

namespace ringlet {
namespace {

// Takes one character, or one byte of a broken one, and says whether it was white space.
bool take_space(std::string_view& text) {
  constexpr std::u32string_view kOthers = U"\x85\u00A0\u1680\u2028\u2029\u202F\u205F\u3000";
  utf8proc_int32_t c = -1;
  const utf8proc_ssize_t length =
      utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &c);
  text.remove_prefix(std::max<utf8proc_ssize_t>(length, 1));
  if (c < 0x80) return c == ' ' || (c >= '\t' && c <= '\r');
  return (c >= 0x2000 && c <= 0x200A) || kOthers.find(static_cast<char32_t>(c)) != kOthers.npos;
}

}  // namespace

void append_utf8(std::string& text, char32_t character) {
  utf8proc_uint8_t bytes[4];
  text.append(bytes, bytes + utf8proc_encode_char(static_cast<utf8proc_int32_t>(character), bytes));
}

int64_t count_words(std::string_view text) {
  int64_t words = 0;
  for (bool in_word = false; !text.empty();) {
    const bool was_in_word = std::exchange(in_word, !take_space(text));
    words += int{in_word && !was_in_word};
  }
  return words;
}

bool is_blank(std::string_view text) { return without_leading_space(text).empty(); }

std::string_view without_leading_space(std::string_view text) {
  for (std::string_view rest = text; !rest.empty() && take_space(rest);) text = rest;
  return text;
}

std::string_view without_trailing_space(std::string_view text) {
  while (!text.empty()) {
    size_t start = text.size() - 1;
    while (start > 0 && (text[start] & 0xC0) == 0x80) --start;  // to the last character's first byte
    if (!is_blank(text.substr(start))) break;
    text = text.substr(0, start);
  }
  return text;
}

std::string_view take_line(std::string_view& text) {
  const std::string_view line(text.begin(),
                              std::ranges::find_if(text, [](char c) { return c == '\n' || c == '\r'; }));
  text.remove_prefix(line.size());
  text.remove_prefix(text.starts_with("\r\n") ? 2 : text.empty() ? 0 : 1);
  return line;
}

std::vector<std::string_view> split_lines(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) lines.push_back(take_line(text));
  return lines;
}

}  // namespace ringlet
