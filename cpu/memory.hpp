// The memory of CPU tensors: cached huge pages, refused when the machine clearly cannot back them.
#pragma once

#include <cstddef>
#include <string>

#include <ringlet/core/allocator.hpp>

namespace ringlet::cpu {

// In bytes, with swap, and within the limits of this process's control groups.
struct SystemMemory {
  size_t capacity;
  size_t available;  // the page cache counts, since the system gives it up
};

// `root` is where /proc and /sys are found. What cannot be read sets no limit.
SystemMemory system_memory(const std::string& root = "");

class Memory {
 public:
  Memory();

  // Throws OutOfMemory.
  void* allocate(size_t bytes);
  void release(void* memory);
  void trim() { cache_.trim(); }

 private:
  CachingAllocator cache_;
};

}  // namespace ringlet::cpu
