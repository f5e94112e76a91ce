#include <ringlet/core/allocator.hpp>

#include <algorithm>
#include <limits>

#include <ringlet/core/error.hpp>

namespace ringlet {
namespace {

constexpr size_t kMiB = size_t{1} << 20;
constexpr size_t kSegmentUnit = 2 * kMiB;  // a huge page, on CPUs and GPUs alike
constexpr size_t kSmallBlock = 4096, kMostSetAside = 32;

size_t round_up(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

[[noreturn]] void fail_out_of_memory(size_t bytes, size_t reserved) {
  fail<OutOfMemory>("out of memory: asked for {:.1f} MiB with {:.1f} MiB already in use",
                    static_cast<double>(bytes) / kMiB, static_cast<double>(reserved) / kMiB);
}

}  // namespace

CachingAllocator::~CachingAllocator() {
  for (const auto& [segment, size] : segments_) system_.release(segment, size);
}

void* CachingAllocator::allocate(size_t bytes) {
  if (bytes > std::numeric_limits<size_t>::max() / 2) fail_out_of_memory(bytes, reserved_);
  const size_t size = round_up(std::max<size_t>(bytes, 1), system_.alignment);

  const auto has_size = [&](Blocks::iterator block) { return block->second.size == size; };
  if (const auto same = std::ranges::find_if(set_aside_, has_size); same != set_aside_.end()) {
    std::byte* const start = (*same)->first;
    set_aside_.erase(same);
    return start;
  }

  if (free_by_size_.lower_bound({size, nullptr}) == free_by_size_.end()) free_set_aside();
  Blocks::iterator found;
  if (const auto fit = free_by_size_.lower_bound({size, nullptr}); fit != free_by_size_.end()) {
    found = blocks_.find(fit->second);
    free_by_size_.erase(fit);
  } else {
    found = add_segment(round_up(size, kSegmentUnit));
  }

  auto& [start, block] = *found;
  if (const size_t rest = block.size - size; rest > 0) {
    blocks_.emplace(start + size, Block{rest, block.segment, true});
    free_by_size_.emplace(rest, start + size);
  }
  block.size = size;
  block.free = false;
  return start;
}

void CachingAllocator::release(void* memory) {
  const auto block = blocks_.find(static_cast<std::byte*>(memory));
  if (block->second.size > kSmallBlock || set_aside_.size() == kMostSetAside) return free_block(block);
  set_aside_.push_back(block);
}

void CachingAllocator::free_block(Blocks::iterator block) {
  block->second.free = true;
  absorb_next(block);
  if (block->first != block->second.segment && std::prev(block)->second.free) {
    --block;
    free_by_size_.erase({block->second.size, block->first});
    absorb_next(block);
  }
  free_by_size_.emplace(block->second.size, block->first);
}

void CachingAllocator::free_set_aside() {
  for (const Blocks::iterator block : std::exchange(set_aside_, {})) free_block(block);
}

void CachingAllocator::trim() {
  free_set_aside();
  std::erase_if(segments_, [&](const auto& entry) {
    const auto [segment, size] = entry;
    if (free_by_size_.erase({size, segment}) == 0) return false;
    blocks_.erase(segment);
    system_.release(segment, size);
    reserved_ -= size;
    return true;
  });
}

CachingAllocator::Blocks::iterator CachingAllocator::add_segment(size_t bytes) {
  // The idle segments are all too small, and growing batches would leave ever more of them behind. Since
  // segments only give way to larger ones, a repeated step soon finds all that it needs. A segment
  // that a small block has moved into must stay, so the largest tensor may for a while take twice its size.
  if (!system_.keeps_segments) trim();
  void* memory = system_.allocate(bytes);
  if (memory == nullptr) fail_out_of_memory(bytes, reserved_);
  auto* segment = static_cast<std::byte*>(memory);
  segments_.emplace(segment, bytes);
  reserved_ += bytes;
  return blocks_.emplace(segment, Block{bytes, segment, true}).first;
}

void CachingAllocator::absorb_next(Blocks::iterator block) {
  const auto next = std::next(block);
  if (next == blocks_.end() || !next->second.free || next->second.segment != block->second.segment) return;
  free_by_size_.erase({next->second.size, next->first});
  block->second.size += next->second.size;
  blocks_.erase(next);
}

}  // namespace ringlet
