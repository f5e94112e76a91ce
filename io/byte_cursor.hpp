// Reads little-endian fields from bytes that cannot be trusted.
#pragma once

#include <cstring>
#include <span>
#include <string>
#include <string_view>

#include <ringlet/core/error.hpp>

namespace ringlet {

inline std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// Reading past the end throws an InputError that names `path`. Both arguments must outlive the cursor.
class ByteCursor {
 public:
  ByteCursor(std::string_view bytes, std::string_view path) : rest_(bytes), path_(path) {}

  std::string_view rest() const { return rest_; }
  std::string_view path() const { return path_; }

  std::string_view take(uint64_t count) {
    if (count > rest_.size()) damaged("a record ends too early");
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  template <class Number>
  Number next() {
    Number number;
    take(sizeof number).copy(reinterpret_cast<char*>(&number), sizeof number);
    return number;
  }

  [[noreturn]] void damaged(std::string_view cause) const {
    fail<InputError>("{} is damaged: {}", path_, cause);
  }

 private:
  std::string_view rest_, path_;
};

}  // namespace ringlet
