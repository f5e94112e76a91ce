// Values as the bytes of a message. All ranks run the same program, so they share a layout.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include <ringlet/core/error.hpp>

namespace ringlet::comm {

// Bytes from another process that no rank would have written.
class WireError : public Error {
 public:
  using Error::Error;
};

template <class T>
std::string bytes_of(const T& value) {
  static_assert(std::is_trivially_copyable_v<T>);
  return {reinterpret_cast<const char*>(&value), sizeof(T)};
}

// Throws a WireError unless `bytes` are exactly as many as T has.
template <class T>
T from_bytes(std::string_view bytes) {
  static_assert(std::is_trivially_copyable_v<T>);
  if (bytes.size() != sizeof(T)) fail<WireError>("a field has {} bytes, not {}", bytes.size(), sizeof(T));
  T value{};
  bytes.copy(reinterpret_cast<char*>(&value), sizeof(T));
  return value;
}

// Each string behind its length.
inline std::string pack(const std::vector<std::string>& strings) {
  std::string packed;
  for (const std::string& string : strings) packed += bytes_of<uint64_t>(string.size()) + string;
  return packed;
}

// Throws a WireError if a string is cut short.
inline std::vector<std::string> unpack(std::string_view packed) {
  std::vector<std::string> strings;
  while (!packed.empty()) {
    const auto length = from_bytes<uint64_t>(packed.substr(0, sizeof(uint64_t)));
    packed.remove_prefix(sizeof(uint64_t));
    if (length > packed.size()) fail<WireError>("a field of {} bytes ends after {}", length, packed.size());
    strings.emplace_back(packed.substr(0, length));
    packed.remove_prefix(length);
  }
  return strings;
}

// The same where there must be `count` strings.
inline std::vector<std::string> unpack(std::string_view packed, size_t count) {
  std::vector<std::string> strings = unpack(packed);
  if (strings.size() != count) fail<WireError>("a message has {} fields, not {}", strings.size(), count);
  return strings;
}

// FNV-1a, which unlike std::hash is the same in every build.
inline uint32_t hash_of(std::string_view bytes) {
  uint32_t hash = 0x811c9dc5U;
  for (const char byte : bytes) hash = (hash ^ static_cast<uint8_t>(byte)) * 0x01000193U;
  return hash;
}

}  // namespace ringlet::comm
