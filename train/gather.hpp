// Lists of any length, through a group's own collectives.
#pragma once

#include <algorithm>
#include <cstring>
#include <type_traits>
#include <vector>

#include <ringlet/core/process_group.hpp>

namespace ringlet {

// Collective: every rank's `own`, in rank order.
template <class T>
  requires std::is_trivially_copyable_v<T>
std::vector<std::vector<T>> lists_of_all_ranks(ProcessGroup& group, const std::vector<T>& own) {
  const Tensor counts = Tensor::empty({group.size()}, DType::i64);
  group.all_gather(Tensor::from<int64_t>({std::ssize(own)}, {1}), counts);
  const std::vector<int64_t> sizes = counts.values<int64_t>();

  std::vector<uint8_t> bytes((std::ranges::max(sizes) + 1) * sizeof(T));
  if (!own.empty()) std::memcpy(bytes.data(), own.data(), own.size() * sizeof(T));
  const int64_t room = std::ssize(bytes);
  const Tensor all = Tensor::empty({group.size(), room}, DType::u8);
  group.all_gather(Tensor::from(bytes, {room}), all);
  bytes = all.values<uint8_t>();

  std::vector<std::vector<T>> lists;
  for (const int64_t size : sizes) {
    const uint8_t* first = bytes.data() + room * std::ssize(lists);
    if (std::vector<T>& list = lists.emplace_back(size); size > 0)
      std::memcpy(list.data(), first, size * sizeof(T));
  }
  return lists;
}

}  // namespace ringlet
