// The little of Unicode that reading and tokenizing text needs. Strings are UTF-8.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace ringlet {

void append_utf8(std::string& text, char32_t character);

// The offset of the first byte that is not part of a valid character, or npos.
size_t find_invalid_utf8(std::string_view bytes);
// With U+FFFD in place of each broken character.
std::string repair_utf8(std::string_view bytes);

// A text file's bytes as UTF-8 without a byte-order mark. It takes UTF-8, and UTF-16 or UTF-32 with such a
// mark.
std::string decode_text_file(std::string bytes, const std::string& path);

// Words lie between runs of Unicode's white space. A blank text has none.
int64_t count_words(std::string_view text);
std::string_view without_leading_space(std::string_view text);
std::string_view without_trailing_space(std::string_view text);

// The number of the line, from 1, that holds the byte at `offset`.
int64_t line_at(std::string_view text, size_t offset);

}  // namespace ringlet
