// A channel from every rank to every other, for the one collective that a ring would have to pass along.
#pragma once

#include <span>

#include <ringlet/comm/shm/channel.hpp>

namespace ringlet::comm {

class Mesh {
 public:
  // There are `size` × `size` channels. Only the pages that are used take memory.
  Mesh(Channel* channels, int rank, int size, bool may_spin)
      : channels_(channels), rank_(rank), size_(size), may_spin_(may_spin) {}

  void all_to_all(uint32_t tag, std::span<const std::byte> input, std::span<std::byte> output);

  int64_t bytes_sent() const { return bytes_sent_; }

 private:
  Channel& channel(int from, int to) const { return channels_[from * size_ + to]; }

  Channel* channels_;
  int rank_, size_;
  bool may_spin_;
  int64_t bytes_sent_ = 0;
};

}  // namespace ringlet::comm
