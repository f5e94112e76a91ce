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

// A file's lines, in UTF-8. The file may be gzip data, may be UTF-16, and may end its lines in any way.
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
