#include <ringlet/data/text/unicode.hpp>

#include <utility>

#include <ringlet/core/error.hpp>
#include <ringlet/core/file.hpp>
#include <ringlet/data/readers/lines.hpp>

namespace ringlet {
namespace {

constexpr char32_t kInvalid = 0xFFFFFFFF;

// Takes one character from the front of `bytes`, or as much of a broken one as could have been valid.
char32_t take_character(std::string_view& bytes) {
  const auto lead = static_cast<unsigned char>(bytes[0]);
  bytes.remove_prefix(1);
  if (lead < 0x80) return lead;
  if (lead < 0xC2 || lead > 0xF4) return kInvalid;

  int missing = lead < 0xE0 ? 1 : lead < 0xF0 ? 2 : 3;
  char32_t character = lead & (0x3F >> missing);
  // The second byte's range rules out overlong forms, surrogates, and anything beyond U+10FFFF.
  int low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  int high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  for (; missing > 0; --missing, low = 0x80, high = 0xBF) {
    const int next = bytes.empty() ? 0 : static_cast<unsigned char>(bytes[0]);
    if (next < low || next > high) return kInvalid;
    character = character << 6 | (next & 0x3F);
    bytes.remove_prefix(1);
  }
  return character;
}

bool is_space(char32_t c) {
  constexpr std::u32string_view kOthers = U" \x85\u00A0\u1680\u2028\u2029\u202F\u205F\u3000";
  return (c >= '\t' && c <= '\r') || (c >= 0x2000 && c <= 0x200A) || kOthers.find(c) != kOthers.npos;
}

}  // namespace

void append_utf8(std::string& text, char32_t character) {
  constexpr char32_t kLeads[] = {0, 0xC0, 0xE0, 0xF0};
  const int tail = character < 0x80 ? 0 : character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;
  text += static_cast<char>(kLeads[tail] | character >> 6 * tail);
  for (int rest = tail - 1; rest >= 0; --rest) {
    text += static_cast<char>(0x80 | (character >> 6 * rest & 0x3F));
  }
}

size_t find_invalid_utf8(std::string_view bytes) {
  for (std::string_view rest = bytes; !rest.empty();) {
    const size_t offset = bytes.size() - rest.size();
    if (take_character(rest) == kInvalid) return offset;
  }
  return std::string_view::npos;
}

std::string repair_utf8(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) {
    const char32_t character = take_character(bytes);
    append_utf8(text, character == kInvalid ? U'\uFFFD' : character);
  }
  return text;
}

std::string read_text_file(const std::string& path) {
  std::string text(read_as_utf8(path).text());
  const std::string content = describe_content(text);
  if (const size_t zero = text.find('\0'); zero != text.npos) {
    fail<InputError>("{} is not text: it has a zero byte at offset {} and looks like {}", path, zero,
                     content == "text" ? "a damaged file" : content);
  }
  if (const size_t invalid = find_invalid_utf8(text); invalid != text.npos) {
    fail<InputError>("{}, line {}: byte 0x{:02X} is not UTF-8; save the file as UTF-8", path,
                     line_at(text, invalid), static_cast<unsigned char>(text[invalid]));
  }
  return text;
}

int64_t count_words(std::string_view text) {
  int64_t words = 0;
  for (bool in_word = false; !text.empty();) {
    const bool was_in_word = std::exchange(in_word, !is_space(take_character(text)));
    words += int{in_word && !was_in_word};
  }
  return words;
}

std::string_view without_leading_space(std::string_view text) {
  for (std::string_view rest = text; !rest.empty() && is_space(take_character(rest));) text = rest;
  return text;
}

std::string_view without_trailing_space(std::string_view text) {
  size_t end = 0;
  for (std::string_view rest = text; !rest.empty();) {
    if (!is_space(take_character(rest))) end = text.size() - rest.size();
  }
  return text.substr(0, end);
}

std::vector<std::string_view> split_lines(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    lines.push_back(text.substr(0, text.find_first_of("\r\n")));
    text.remove_prefix(lines.back().size());
    text.remove_prefix(text.starts_with("\r\n") ? 2 : text.empty() ? 0 : 1);
  }
  return lines;
}

}  // namespace ringlet
