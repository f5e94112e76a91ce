// Text as editors and spreadsheets save it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <ringlet/data/bytes.hpp>

namespace ringlet {

std::string lower_case(std::string_view text);
// Without the blanks and quotes around it.
std::string_view trimmed(std::string_view text);

// As `read_content`, but without a byte-order mark, and converted if the mark is UTF-16's or UTF-32's.
Bytes read_as_utf8(const std::string& path);

// The number of the line, from 1, that holds the byte at `offset`.
int64_t line_at(std::string_view text, size_t offset);

// The lines of what `read_as_utf8` gives. They may end with LF, CRLF or CR. A copy can look ahead cheaply.
class Lines {
 public:
  explicit Lines(const std::string& path);

  std::optional<std::string_view> next();
  // Of the line that `next` returned last, from 1.
  int64_t number() const { return number_; }
  // What `next` has not returned yet.
  std::string_view rest() const { return rest_; }

 private:
  Bytes content_;
  std::string_view rest_;
  char line_end_ = '\n';
  int64_t number_ = 0;
};

}  // namespace ringlet
