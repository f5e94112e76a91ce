// A queue of a few fixed slots in shared memory, from one process to one other. Zeros are an empty queue.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

namespace ringlet::comm {

// A count that one process raises and one other waits on. It has a cache line to itself.
class alignas(64) Counter {
 public:
  uint32_t value() const { return value_.load(std::memory_order_acquire); }
  void raise();
  // Returns once the count is no longer `stale`. It spins briefly if `may_spin`, then sleeps.
  void wait_past(uint32_t stale, bool may_spin);

 private:
  bool spin_past(uint32_t stale) const;

  std::atomic<uint32_t> value_;
  std::atomic<bool> sleeper_;
  std::atomic<int> raised_on_;  // which core, counted from 1
};

class Channel {
 public:
  // Small enough to stay in the cache between the writer and the reader.
  static constexpr size_t kSlotBytes = size_t{256} << 10;
  static constexpr uint32_t kSlots = 4;

  struct Slot {
    uint32_t tag;
    alignas(64) std::byte bytes[kSlotBytes];
  };

  void write(uint32_t tag, std::span<const std::byte> bytes, bool may_spin) {
    const uint32_t written = written_.value();
    read_.wait_past(written - kSlots, may_spin);
    Slot& slot = slots_[written % kSlots];
    slot.tag = tag;
    std::copy_n(bytes.data(), bytes.size(), slot.bytes);  // GCC 12's ranges::copy would go byte by byte
    bytes_written_ += std::ssize(bytes);
    written_.raise();
  }
  // Only the writer may ask.
  int64_t bytes_written() const { return bytes_written_; }

  const Slot& begin_read(bool may_spin) {
    const uint32_t read = read_.value();
    written_.wait_past(read, may_spin);
    return slots_[read % kSlots];
  }
  void end_read() { read_.raise(); }

 private:
  Counter written_, read_;
  int64_t bytes_written_;
  Slot slots_[kSlots];
};

}  // namespace ringlet::comm
