// The little of Unicode that reading and tokenizing text needs. Strings are UTF-8.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace ringlet {

void append_utf8(std::string& text, char32_t character);

// Words lie between runs of Unicode's white space. A blank text has none.
int64_t count_words(std::string_view text);
bool is_blank(std::string_view text);
std::string_view without_leading_space(std::string_view text);
std::string_view without_trailing_space(std::string_view text);

// Lines end with LF, CRLF or CR, and are returned without that.
std::string_view take_line(std::string_view& text);
std::vector<std::string_view> split_lines(std::string_view text);

}  // namespace ringlet
