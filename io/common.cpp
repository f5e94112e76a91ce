#include <ringlet/io/common.hpp>

#include <algorithm>

namespace ringlet {

std::optional<int64_t> byte_count(StoredType type, std::span<const int64_t> shape) {
  auto count = static_cast<int64_t>(size_of(type));
  for (const int64_t size : shape) {
    if (size < 0 || __builtin_mul_overflow(count, size, &count)) return std::nullopt;
  }
  return count;
}

std::vector<std::byte> read_bytes(const InputFile& file, uint64_t offset, uint64_t count) {
  std::vector<std::byte> bytes(count);
  file.read(offset, bytes);
  return bytes;
}

std::string shown(std::string_view name) {
  constexpr size_t kLongest = 120;
  std::string text(name.substr(0, kLongest));
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' ' || c > '~'; }, '?');
  return "'" + text + (name.size() > kLongest ? "...'" : "'");
}

}  // namespace ringlet
