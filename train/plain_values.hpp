// Collectives on small structs that live on the host.
#pragma once

#include <cstring>
#include <string>
#include <type_traits>
#include <vector>

#include <ringlet/launch/world.hpp>

namespace ringlet {

// Every rank's `value`, in rank order.
template <class T>
  requires std::is_trivially_copyable_v<T>
std::vector<T> values_of_all_ranks(World& world, const T& value) {
  std::vector<T> values;
  for (const std::string& bytes : world.all_gather({reinterpret_cast<const char*>(&value), sizeof value})) {
    std::memcpy(&values.emplace_back(), bytes.data(), sizeof value);
  }
  return values;
}

template <class T>
T value_of_rank_0(World& world, const T& value) {
  return values_of_all_ranks(world, value).front();
}

}  // namespace ringlet
