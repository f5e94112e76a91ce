// Collectives on small values that live on the host.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include <ringlet/comm/control/bytes.hpp>
#include <ringlet/io/tensor_file.hpp>
#include <ringlet/launch/world.hpp>

namespace ringlet {

inline std::string packed(const Metadata& metadata) {
  std::string bytes;
  for (const auto& [key, value] : metadata) bytes += comm::pack({key, value});
  return bytes;
}

inline Metadata unpacked(const std::string& bytes) {
  const std::vector<std::string> fields = comm::unpack(bytes);
  Metadata metadata;
  for (size_t index = 0; index + 1 < fields.size(); index += 2) metadata[fields[index]] = fields[index + 1];
  return metadata;
}

inline Metadata of_rank_0(World& world, const Metadata& metadata) {
  return unpacked(world.broadcast(packed(metadata)));
}

inline int largest_on_any_rank(World& world, int value) {
  for (const std::string& text : world.all_gather(std::to_string(value)))
    value = std::max(value, std::stoi(text));
  return value;
}

inline bool on_any_rank(World& world, bool holds) { return largest_on_any_rank(world, int{holds}) != 0; }

}  // namespace ringlet
