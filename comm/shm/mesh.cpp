#include <ringlet/comm/shm/mesh.hpp>

#include <ringlet/comm/team.hpp>

namespace ringlet::comm {

void Mesh::all_to_all(uint32_t tag, std::span<const std::byte> input, std::span<std::byte> output) {
  const size_t share = input.size() / size_;
  // With many ranks only the start of each slot is used, so that a rank's channels stay small together.
  const size_t piece = std::clamp<size_t>(2 * Channel::kSlotBytes / size_, 16 << 10, Channel::kSlotBytes);
  for (size_t start = 0; start < share; start += piece) {
    const size_t count = std::min(piece, share - start);
    for (int step = 1; step < size_; ++step) {
      const int to = (rank_ + step) % size_;
      channel(rank_, to).write(tag, input.subspan(to * share + start, count), may_spin_);
      bytes_sent_ += static_cast<int64_t>(count);
    }
    std::copy_n(&input[rank_ * share + start], count, &output[rank_ * share + start]);
    for (int step = 1; step < size_; ++step) {
      const int from = (rank_ + size_ - step) % size_;
      const Channel::Slot& slot = channel(from, rank_).begin_read(may_spin_);
      if (slot.tag != tag) fail_on_wrong_tag();
      std::copy_n(slot.bytes, count, &output[from * share + start]);
      channel(from, rank_).end_read();
    }
  }
}

}  // namespace ringlet::comm
