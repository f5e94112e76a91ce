#include <ringlet/cuda/sim/global_memory.hpp>

#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>

#include <ringlet/core/error.hpp>
#include <ringlet/cuda/sim/scheduler.hpp>
#include <ringlet/cuda/sim/state.hpp>

namespace ringlet::sim {
namespace {

// Lies between segments, and is a whole number of pages on any machine.
constexpr size_t kGapBytes = 64 << 10;

size_t with_gap(size_t bytes) { return (bytes + kGapBytes - 1) / kGapBytes * kGapBytes + kGapBytes; }
void* pointer_to(uintptr_t address) { return reinterpret_cast<void*>(address); }

struct sigaction earlier_handler;

void on_bad_access(int signal, siginfo_t* info, void* /*context*/) {
  if (in_kernel()) kernel_fault("touches the illegal address {}", info->si_addr);
  if (the<GlobalMemory>().spans(info->si_addr)) {
    std::fprintf(stderr, "sim: host code touched device memory at %p; copy it to the host first\n",
                 info->si_addr);
  }
  // The access is made again, and ends the process where a debugger can see it.
  sigaction(signal, &earlier_handler, nullptr);
  if (info->si_code <= 0) raise(signal);  // it came from kill, so nothing would repeat it
}

// Test frameworks put their own handler back from time to time, so this is done more than once.
void catch_bad_accesses() {
  struct sigaction ours{}, found{};
  ours.sa_sigaction = on_bad_access;
  ours.sa_flags = SA_SIGINFO | SA_NODEFER;  // after a kernel's fault the handler does not return
  sigaction(SIGSEGV, &ours, &found);
  if (found.sa_sigaction != on_bad_access) earlier_handler = found;
}

}  // namespace

void* reserve_pages(size_t bytes, int protection) {
  void* pages = mmap(nullptr, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) {
    fail("the simulator cannot reserve {} MiB of addresses ({}): lift `ulimit -v`", bytes >> 20,
         std::strerror(errno));
  }
  return pages;
}

Ranges::const_iterator Ranges::holding(const void* start, size_t bytes) const {
  auto range = upper_bound(address_of(start));
  if (range == begin()) return end();
  --range;
  const size_t offset = address_of(start) - range->first;
  return offset <= range->second && bytes <= range->second - offset ? range : end();
}

GlobalMemory::Opened::Opened() {
  catch_bad_accesses();
  the<GlobalMemory>().protect(PROT_READ | PROT_WRITE);
}

GlobalMemory::Opened::~Opened() { the<GlobalMemory>().protect(PROT_NONE); }

GlobalMemory::GlobalMemory()
    : start_(address_of(reserve_pages(kAddressBytes, PROT_NONE))),
      top_(start_),
      shadow_(static_cast<State*>(reserve_pages(kAddressBytes, PROT_READ | PROT_WRITE))) {
  madvise(pointer_to(start_), kAddressBytes, MADV_HUGEPAGE);  // opening and closing take time for each page
}

void GlobalMemory::protect(int protection) const { mprotect(pointer_to(start_), top_ - start_, protection); }

void* GlobalMemory::allocate_segment(size_t bytes) {
  if (bytes > free_bytes()) return nullptr;
  uintptr_t place = start_ + kGapBytes;
  for (const auto& [start, length] : segments_) {
    if (start - place >= with_gap(bytes)) break;
    place = start + with_gap(length);
  }
  if (place + with_gap(bytes) > start_ + kAddressBytes) return nullptr;
  top_ = std::max(top_, place + with_gap(bytes));
  segments_[place] = uncarved_[place] = bytes;

  const Opened opened;
  std::memset(pointer_to(place), kPoison, bytes);
  mark(pointer_to(place - kGapBytes), kGapBytes + with_gap(bytes), State::unallocated);
  mark(pointer_to(place), bytes, State::unwritten);
  return pointer_to(place);
}

bool GlobalMemory::free_segment(void* segment) {
  const auto entry = segments_.extract(address_of(segment));
  if (entry.empty()) return false;
  const size_t bytes = entry.mapped();
  uncarved_.erase(entry.key());
  blocks_.erase(blocks_.lower_bound(entry.key()), blocks_.lower_bound(entry.key() + bytes));
  madvise(segment, bytes, MADV_DONTNEED);
  mark(segment, bytes, State::unallocated);
  return true;
}

size_t GlobalMemory::free_bytes() const {
  size_t bytes = kDeviceBytes;
  for (const auto& [start, length] : segments_) bytes -= length;
  return bytes;
}

void GlobalMemory::add_block(void* block, size_t bytes) {
  blocks_[address_of(block)] = bytes;
  if (const auto segment = uncarved_.holding(block, bytes); segment != uncarved_.end()) {
    mark(pointer_to(segment->first), segment->second, State::unallocated);
    uncarved_.erase(segment);
  }
}

size_t GlobalMemory::remove_block(void* block) {
  const auto entry = blocks_.extract(address_of(block));
  return entry.empty() ? 0 : entry.mapped();
}

void GlobalMemory::mark(const void* start, size_t bytes, State state) {
  if (switches.checking) std::memset(shadow_of(start), static_cast<int>(state), bytes);
}

void GlobalMemory::copy_marks(const void* to, const void* from, size_t bytes) {
  if (switches.checking) std::memmove(shadow_of(to), shadow_of(from), bytes);
}

GlobalMemory::State GlobalMemory::worst_state(const void* start, size_t bytes) const {
  if (!switches.checking) return State::written;
  if (address_of(start) + bytes > top_) return State::unallocated;
  State worst = State::written;
  for (const State* state = shadow_of(start); bytes > 0; --bytes) worst = std::max(worst, *state++);
  return worst;
}

void GlobalMemory::forget_marks() { madvise(shadow_, top_ - start_, MADV_DONTNEED); }

// It reads the shadow, which keeps the time of the streams. The host's list of blocks is far ahead of them.
std::string GlobalMemory::locate(const void* pointer) const {
  const State* const at = shadow_of(pointer);
  const State* const limit = shadow_ + (top_ - start_);
  const auto allocated = [&](const State* state) {
    return state >= shadow_ && state < limit && *state != State::unallocated;
  };
  const auto extent = [&](const State* inside) {
    std::pair bounds{inside, inside};
    while (allocated(bounds.first - 1)) --bounds.first;
    while (allocated(bounds.second)) ++bounds.second;
    return bounds;
  };
  if (allocated(at)) {
    const auto [first, last] = extent(at);
    return fmt::format("at offset {} of an allocation of {} bytes", at - first, last - first);
  }
  constexpr int kNearbyBytes = 4096;
  for (int distance = 1; distance <= kNearbyBytes; ++distance) {
    if (allocated(at - distance)) {
      const auto [first, last] = extent(at - distance);
      return fmt::format("{} bytes past the end of an allocation of {} bytes", at - last, last - first);
    }
    if (allocated(at + distance)) {
      const auto [first, last] = extent(at + distance);
      return fmt::format("{} bytes before an allocation of {} bytes", distance, last - first);
    }
  }
  return fmt::format("at {}, which is freed or was never allocated", pointer);
}

}  // namespace ringlet::sim
