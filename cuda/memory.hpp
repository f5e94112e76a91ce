// A GPU's memory: one cache for ordinary work, and a pool for each graph.
#pragma once

#include <cstddef>
#include <list>
#include <vector>

#include <ringlet/core/allocator.hpp>
#include <ringlet/cuda/runtime.hpp>

namespace ringlet::RINGLET_GPU {

// Blocks are aligned to 256 bytes, as cuBLAS and cuDNN like them.
//
// A graph writes to the addresses that it recorded each time it replays, long after the tensors there are
// gone. So what is allocated during a capture comes from a pool that no other work draws on.
//
// compute-sanitizer knows only cudaMalloc's bounds, and would take an overrun within the cache, or a stale
// value there, for sound. So under it, or with RINGLET_NO_GPU_CACHE=1, each block outside a graph is a
// cudaMalloc of its own.
class DeviceMemory {
 public:
  struct Pool {
    Pool();

    CachingAllocator allocator;
    size_t blocks_in_use = 0;
    bool has_graph = true;
    std::vector<void*> borrowed;  // older blocks, released during the capture: the graph may still use them
  };

  explicit DeviceMemory(cudaStream_t stream);

  void* allocate(size_t bytes);
  void release(void* block);
  void trim();
  static size_t available_bytes();

  // Until `end_capture`, allocations come from the new pool.
  Pool& begin_capture();
  void end_capture() { capturing_ = nullptr; }
  bool capturing() const { return capturing_ != nullptr; }
  // The pool's graph is gone. Its memory returns to the system once no tensor is left in it.
  void retire(Pool& pool);

 private:
  Pool* pool_of(void* block);
  void free_retired_pools();

  cudaStream_t stream_;
  bool caches_;
  CachingAllocator cache_;
  std::list<Pool> pools_;
  Pool* capturing_ = nullptr;
};

}  // namespace ringlet::RINGLET_GPU
