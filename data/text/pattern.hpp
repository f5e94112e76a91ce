// A Unicode regular expression, compiled by PCRE2.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace ringlet {

class Pattern {
 public:
  // Its errors are InputErrors, since a tokenizer's file may give the expression.
  explicit Pattern(const std::string& expression);

  // The first match at or after `start`. `text` must be valid UTF-8. Several threads may search at once.
  std::optional<std::string_view> find(std::string_view text, size_t start) const;

 private:
  struct Compiled;
  std::shared_ptr<Compiled> compiled_;
};

}  // namespace ringlet
