#include <ringlet/cuda/uploads.hpp>

#include <algorithm>
#include <cstring>
#include <utility>

namespace ringlet::RINGLET_GPU {
namespace {

constexpr size_t kChunkBytes = size_t{4} << 20;
// The ring grows until it covers the host's lead over the GPU. Past this size the host waits instead.
constexpr size_t kMostChunks = 64;
constexpr size_t kCopyAlignment = 256;

}  // namespace

std::shared_ptr<void> allocate_pinned_memory(size_t bytes) {
  // Pinning and unpinning may wait for the work that is queued.
  const Waiting allocating;
  void* memory = nullptr;
  check(cudaMallocHost(&memory, std::max<size_t>(bytes, 1)), "pinning host memory");
  return {memory, [](void* pinned) {
            const Waiting freeing;
            cudaFreeHost(pinned);
          }};
}

void UploadRing::upload(void* device, const void* host, size_t bytes) {
  for (size_t done = 0; done < bytes;) {
    if (chunks_.empty() || filled_ == kChunkBytes) advance();
    const size_t piece = std::min(bytes - done, kChunkBytes - filled_);
    std::byte* staged = static_cast<std::byte*>(chunks_.back().memory.get()) + filled_;
    std::memcpy(staged, static_cast<const std::byte*>(host) + done, piece);
    const Waiting waiting;
    check(cudaMemcpyAsync(static_cast<std::byte*>(device) + done, staged, piece, cudaMemcpyHostToDevice,
                          native(stream_)),
          "copying to the GPU");
    filled_ += (piece + kCopyAlignment - 1) / kCopyAlignment * kCopyAlignment;
    done += piece;
  }
}

void UploadRing::advance() {
  if (!chunks_.empty()) chunks_.back().fetched.record(stream_);
  if (chunks_.size() == kMostChunks || (!chunks_.empty() && chunks_.front().fetched.passed())) {
    chunks_.front().fetched.synchronize();
    chunks_.splice(chunks_.end(), chunks_, chunks_.begin());
  } else {
    std::shared_ptr<void> memory = allocate_pinned_memory(kChunkBytes);
    chunks_.emplace_back().memory = std::move(memory);
  }
  filled_ = 0;
}

}  // namespace ringlet::RINGLET_GPU
