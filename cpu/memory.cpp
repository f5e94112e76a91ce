#include <ringlet/cpu/memory.hpp>

#include <sys/mman.h>

#include <cstdint>
#include <cstdlib>
#include <limits>

#include <ringlet/core/error.hpp>
#include <ringlet/core/memory_limit.hpp>

namespace ringlet::cpu {
namespace {

constexpr size_t kMiB = size_t{1} << 20;
constexpr size_t kHugePage = 2 * kMiB;
constexpr size_t kAlignment = 64;
constexpr size_t kNoLimit = std::numeric_limits<size_t>::max() / 4;

// Under AddressSanitizer each tensor comes from its heap, where all that is not handed out is poisoned.
#ifdef __SANITIZE_ADDRESS__
constexpr bool kCached = false;
#else
constexpr bool kCached = true;
#endif

// Linux grants almost any mapping, and kills the process later, when it touches more than there is.
// Pages that are mapped but still untouched do not count as used, hence the second test.
bool fits(size_t bytes, size_t reserved) {
  if (bytes >= kNoLimit) return false;
  if (reserved + bytes <= 32 * kMiB) return true;  // not worth reading the files
  const SystemMemory memory = system_memory();
  return bytes <= memory.available && reserved + bytes <= memory.capacity;
}

// Huge pages need aligned addresses, so it maps too much and cuts off both ends.
void* map_segment(size_t bytes) {
  void* mapped = mmap(nullptr, bytes + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  const size_t lead = (kHugePage - reinterpret_cast<uintptr_t>(mapped) % kHugePage) % kHugePage;
  std::byte* segment = static_cast<std::byte*>(mapped) + lead;
  if (lead > 0) munmap(mapped, lead);
  munmap(segment + bytes, kHugePage - lead);
  madvise(segment, bytes, MADV_HUGEPAGE);  // small pages do if it is refused
  return segment;
}

}  // namespace

Memory::Memory()
    : cache_({.allocate =
                  [this](size_t bytes) {
                    return fits(bytes, cache_.reserved_bytes()) ? map_segment(bytes) : nullptr;
                  },
              .release = [](void* segment, size_t bytes) { munmap(segment, bytes); },
              .alignment = kAlignment}) {}

void* Memory::allocate(size_t bytes) {
  if (kCached) return cache_.allocate(bytes);
  void* memory = nullptr;
  if (!fits(bytes, 0) || posix_memalign(&memory, kAlignment, bytes) != 0) {
    fail<OutOfMemory>("out of memory: asked for {} MiB", bytes / kMiB);
  }
  return memory;
}

void Memory::release(void* memory) {
  if (kCached) return cache_.release(memory);
  std::free(memory);
}

}  // namespace ringlet::cpu
