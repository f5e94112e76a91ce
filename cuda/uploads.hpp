// Copies from the host that do not wait for the GPU.
#pragma once

#include <cstddef>
#include <list>
#include <memory>

#include <ringlet/cuda/streams.hpp>

namespace ringlet::RINGLET_GPU {

std::shared_ptr<void> allocate_pinned_memory(size_t bytes);

// A stream can only read pinned memory on its own, so uploads pass through a ring of pinned chunks. Small
// ones share a chunk; a large one fills several, and the GPU fetches each while the host fills the next.
class UploadRing {
 public:
  explicit UploadRing(Stream& stream) : stream_(stream) {}

  void upload(void* device, const void* host, size_t bytes);

 private:
  struct Chunk {
    std::shared_ptr<void> memory;
    GpuEvent fetched{cudaEventDisableTiming};
  };

  void advance();

  Stream& stream_;
  std::list<Chunk> chunks_;  // oldest first; the last is being filled
  size_t filled_ = 0;
};

}  // namespace ringlet::RINGLET_GPU
