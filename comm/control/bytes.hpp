// Values as the bytes of a message. All ranks run the same program, so they share a layout.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace ringlet::comm {

template <class T>
std::string bytes_of(const T& value) {
  static_assert(std::is_trivially_copyable_v<T>);
  return {reinterpret_cast<const char*>(&value), sizeof(T)};
}

// Reads from the start of `bytes`; what they lack stays at its default.
template <class T>
T from_bytes(std::string_view bytes) {
  static_assert(std::is_trivially_copyable_v<T>);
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

inline std::vector<std::string> unpack(std::string_view packed) {
  std::vector<std::string> strings;
  while (packed.size() >= sizeof(uint64_t)) {
    strings.emplace_back(packed.substr(sizeof(uint64_t), from_bytes<uint64_t>(packed)));
    packed.remove_prefix(sizeof(uint64_t) + strings.back().size());
  }
  return strings;
}

// FNV-1a, which unlike std::hash is the same in every build.
inline uint32_t hash_of(std::string_view bytes) {
  uint32_t hash = 0x811c9dc5U;
  for (const char byte : bytes) hash = (hash ^ static_cast<uint8_t>(byte)) * 0x01000193U;
  return hash;
}

}  // namespace ringlet::comm
