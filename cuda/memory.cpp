#include <ringlet/cuda/memory.hpp>

#include <algorithm>
#include <limits>
#include <utility>

#include <ringlet/core/environment.hpp>
#include <ringlet/core/error.hpp>
#include <ringlet/core/waiting.hpp>

namespace ringlet::RINGLET_GPU {
namespace {

constexpr size_t kAlignment = 256;

void* allocate_segment(size_t bytes) {
  const Waiting waiting;
  void* segment = nullptr;
  const cudaError_t status = cudaMalloc(&segment, bytes);
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    return nullptr;
  }
  check(status, "allocating GPU memory");
  return segment;
}

void* allocate_graph_segment(size_t bytes) {
  void* segment = allocate_segment(bytes);
  if (segment == nullptr) {
    fail<OutOfMemory>("out of GPU memory while recording a CUDA graph: use a smaller batch, or --no-graph");
  }
  return segment;
}

// cudaFree first waits for all queued work. This runs in destructors, so the next call reports a failure.
void release_segment(void* segment, size_t /*bytes*/) {
  const Waiting waiting;
  cudaFree(segment);
}

// compute-sanitizer sets the second for the program that it starts.
bool wants_cache() {
  return variable("RINGLET_NO_GPU_CACHE") != "1" && variable("NV_SANITIZER_INJECTION_PORT_BASE").empty();
}

void* allocate_alone(size_t bytes) {
  void* block = allocate_segment(std::max<size_t>(bytes, 1));
  if (block == nullptr) fail<OutOfMemory>("out of memory: asked for {} MiB", bytes >> 20);
  return block;
}

}  // namespace

DeviceMemory::Pool::Pool()
    : allocator({allocate_graph_segment, release_segment, kAlignment, /*keeps_segments=*/true}) {}

DeviceMemory::DeviceMemory(cudaStream_t stream)
    : stream_(stream), caches_(wants_cache()), cache_({allocate_segment, release_segment, kAlignment}) {}

void* DeviceMemory::allocate(size_t bytes) {
  if (!caches_ && !capturing()) return allocate_alone(bytes);
  const size_t padded = std::min(bytes, std::numeric_limits<size_t>::max() - kRedZoneBytes) + kRedZoneBytes;
  void* block = (capturing() ? capturing_->allocator : cache_).allocate(padded);
  if (capturing()) ++capturing_->blocks_in_use;
  annotate_allocated(block, bytes, stream_);
  return block;
}

void DeviceMemory::release(void* block) {
  Pool* const pool = pool_of(block);
  if (capturing() && pool != capturing_) {
    capturing_->borrowed.push_back(block);
    return;
  }
  if (!caches_ && pool == nullptr) return release_segment(block, 0);
  annotate_released(block, stream_);
  if (pool == nullptr) {
    cache_.release(block);
    return;
  }
  pool->allocator.release(block);
  --pool->blocks_in_use;
  free_retired_pools();
}

void DeviceMemory::trim() {
  if (capturing()) return;
  cache_.trim();
  free_retired_pools();
}

size_t DeviceMemory::available_bytes() {
  size_t available = 0, total = 0;
  check(cudaMemGetInfo(&available, &total), "reading the GPU's free memory");
  return available;
}

DeviceMemory::Pool& DeviceMemory::begin_capture() {
  // The graph needs about what the same work has left in the cache, and nothing can be freed as it records.
  if (available_bytes() < cache_.reserved_bytes()) trim();
  capturing_ = &pools_.emplace_back();
  return *capturing_;
}

void DeviceMemory::retire(Pool& pool) {
  for (void* block : std::exchange(pool.borrowed, {})) release(block);
  pool.has_graph = false;
  free_retired_pools();
}

DeviceMemory::Pool* DeviceMemory::pool_of(void* block) {
  const auto found =
      std::ranges::find_if(pools_, [&](const Pool& pool) { return pool.allocator.owns(block); });
  return found == pools_.end() ? nullptr : &*found;
}

void DeviceMemory::free_retired_pools() {
  if (capturing()) return;  // cudaFree would wait for the GPU, which ends a capture
  pools_.remove_if([](const Pool& pool) { return !pool.has_graph && pool.blocks_in_use == 0; });
}

}  // namespace ringlet::RINGLET_GPU
