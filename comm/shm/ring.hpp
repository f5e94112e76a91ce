// The ring algorithms. Each rank sends only to the next one and receives only from the one before, a slot at
// a time, so a tensor of any size passes through the same small buffers.
#pragma once

#include <span>
#include <vector>

#include <ringlet/comm/shm/channel.hpp>
#include <ringlet/core/journal.hpp>
#include <ringlet/core/process_group.hpp>

namespace ringlet::comm {

class Ring {
 public:
  // Rank r reads from `channels[r]`. There are two ranks or more.
  Ring(std::span<Channel> channels, int rank, bool may_spin);

  // Marks what is sent from now on. What is received must have the same mark.
  void set_tag(uint32_t tag) { tag_ = tag; }

  void all_reduce(std::span<float> data, ReduceOp op);
  void reduce_scatter(std::span<const float> input, std::span<float> output, ReduceOp op);
  void all_gather(std::span<const std::byte> input, std::span<std::byte> output);
  void reduce(std::span<float> data, int root, ReduceOp op);
  void broadcast(std::span<std::byte> data, int root);
  void barrier();

  int64_t bytes_sent() const { return outgoing_.bytes_written(); }

 private:
  // The rank that is `steps` before this one.
  int behind(int steps) const { return (rank_ + size_ - steps) % size_; }

  void send(std::span<const std::byte> bytes, const Journal::Leg& leg = {});
  void receive(std::span<std::byte> bytes);
  // result = what arrives, combined with `own`
  void receive_combined(std::span<const float> own, std::span<float> result, ReduceOp op);
  const std::byte* begin_read();

  int rank_, size_;
  Channel &incoming_, &outgoing_;
  bool may_spin_;
  uint32_t tag_ = 0;
  std::vector<float> partial_;  // for a sum that only passes through this rank
};

}  // namespace ringlet::comm
