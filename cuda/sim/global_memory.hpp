// Device memory: one range of addresses that is closed to host code, and a shadow with each byte's state.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>

namespace ringlet::sim {

inline uintptr_t address_of(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

// Bytes of all ones are a NaN in every floating-point format.
inline constexpr int kPoison = 0xff;

// Zeroed memory that takes up room only where it is touched.
void* reserve_pages(size_t bytes, int protection);

// Stretches of addresses that do not overlap: the length of each, by its start.
struct Ranges : std::map<uintptr_t, size_t> {
  const_iterator holding(const void* start, size_t bytes) const;
  bool hold(const void* start, size_t bytes) const { return holding(start, bytes) != end(); }
};

class GlobalMemory {
 public:
  // Fresh pages of the shadow read as `written`, so it costs nothing while checks are off.
  enum class State : uint8_t { written = 0, unwritten = 1, unallocated = 2 };

  // Work may touch device memory while one of these lives.
  struct Opened {
    Opened();
    ~Opened();
    Opened(const Opened&) = delete;
    Opened& operator=(const Opened&) = delete;
  };

  GlobalMemory();

  // A segment is what one cudaMalloc returns. Null means that the memory is full.
  void* allocate_segment(size_t bytes);
  bool free_segment(void* segment);
  size_t free_bytes() const;
  bool spans(const void* pointer) const { return address_of(pointer) - start_ < kAddressBytes; }
  const Ranges& segments() const { return segments_; }

  // A block is a part of a segment. Once a segment has one, the rest of it is out of bounds.
  void add_block(void* block, size_t bytes);
  size_t remove_block(void* block);

  // These do nothing while checks are off.
  void mark(const void* start, size_t bytes, State state);
  void copy_marks(const void* to, const void* from, size_t bytes);
  State worst_state(const void* start, size_t bytes) const;
  void forget_marks();

  // Such as "0 bytes past the end of an allocation of 400 bytes".
  std::string locate(const void* pointer) const;

  Ranges pinned;  // host memory that the device can reach

 private:
  static constexpr size_t kAddressBytes = size_t{16} << 30;

  State* shadow_of(const void* pointer) const { return shadow_ + (address_of(pointer) - start_); }
  void protect(int protection) const;

  uintptr_t start_;
  uintptr_t top_;  // no segment has ever reached beyond it
  State* shadow_;
  Ranges segments_, uncarved_, blocks_;
};

}  // namespace ringlet::sim
