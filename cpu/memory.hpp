// The memory of CPU tensors: cached huge pages, refused when the machine clearly cannot back them.
#pragma once

#include <cstddef>

#include <ringlet/core/allocator.hpp>

namespace ringlet::cpu {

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
