// A Unicode regular expression, compiled by PCRE2.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace ringlet {

class Pattern {
 public:
  explicit Pattern(const std::string& expression);

  // The first match at or after `start`. `text` must be valid UTF-8.
  std::optional<std::string_view> find(std::string_view text, size_t start);

 private:
  struct Compiled;
  std::shared_ptr<Compiled> compiled_;
};

}  // namespace ringlet
