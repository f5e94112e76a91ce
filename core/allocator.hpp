// Keeps the memory that tensors give back, so that a steady step asks the system for none.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <set>
#include <utility>
#include <vector>

namespace ringlet {

// Best fit within segments that it gets from the system. A block is split when it is too large and rejoins
// its free neighbours when released, so batches of changing sizes share the same memory. Not thread-safe.
class CachingAllocator {
 public:
  struct System {
    std::function<void*(size_t bytes)> allocate;  // null when there is no more
    std::function<void(void* segment, size_t bytes)> release;
    size_t alignment = 64;
    bool keeps_segments = false;  // until the allocator ends, as a graph needs
  };

  explicit CachingAllocator(System system) : system_(std::move(system)) {}
  ~CachingAllocator();
  CachingAllocator(const CachingAllocator&) = delete;
  CachingAllocator& operator=(const CachingAllocator&) = delete;

  // Throws OutOfMemory.
  void* allocate(size_t bytes);
  void release(void* memory);
  bool owns(void* memory) const { return blocks_.contains(static_cast<std::byte*>(memory)); }
  // Gives wholly free segments back to the system.
  void trim();
  size_t reserved_bytes() const { return reserved_; }

 private:
  struct Block {
    size_t size;
    std::byte* segment;
    bool free;
  };
  using Blocks = std::map<std::byte*, Block>;

  Blocks::iterator add_segment(size_t bytes);
  void free_block(Blocks::iterator block);
  void free_set_aside();
  void absorb_next(Blocks::iterator block);

  System system_;
  Blocks blocks_;
  // Small blocks that wait for the next request of their size. A small model's step is short enough for
  // splitting and rejoining to show.
  std::vector<Blocks::iterator> set_aside_;
  std::set<std::pair<size_t, std::byte*>> free_by_size_;
  std::map<std::byte*, size_t> segments_;
  size_t reserved_ = 0;
};

}  // namespace ringlet
