// The little of Unicode that reading and tokenizing text needs. Strings are UTF-8.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace ringlet {

void append_utf8(std::string& text, char32_t character);

// The offset of the first byte that is not part of a valid character, or npos.
size_t find_invalid_utf8(std::string_view bytes);
// With U+FFFD in place of each broken character.
std::string repair_utf8(std::string_view bytes);

// As `read_as_utf8`, but what is not valid text is an InputError that says where.
std::string read_text_file(const std::string& path);

// Words lie between runs of Unicode's white space. A blank text has none.
int64_t count_words(std::string_view text);
std::string_view without_leading_space(std::string_view text);
std::string_view without_trailing_space(std::string_view text);

// Lines end with LF, CRLF or CR.
std::vector<std::string_view> split_lines(std::string_view text);

}  // namespace ringlet
