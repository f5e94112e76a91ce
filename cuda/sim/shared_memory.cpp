#include <ringlet/cuda/sim/shared_memory.hpp>

#include <cstring>

#include <ringlet/cuda/sim/builtins.hpp>
#include <ringlet/cuda/sim/global_memory.hpp>

namespace ringlet::sim {
namespace {

using Kind = Access::Kind;

constexpr size_t kMarginBytes = 4096;
alignas(128) std::byte dynamic_area[kMarginBytes + kLargestSharedBytes + kMarginBytes];

bool is_dynamic(uintptr_t address) { return address - address_of(dynamic_area) < sizeof dynamic_area; }

}  // namespace

void* dynamic_shared_memory() { return dynamic_area + kMarginBytes; }

void SharedMemory::start_block(size_t dynamic_bytes) {
  dynamic_bytes_ = dynamic_bytes;
  std::memset(dynamic_shared_memory(), kPoison, dynamic_bytes);
  block_start_ = last_barrier_ = ++now_;
  early_read_.clear();
}

void SharedMemory::pass_barrier() {
  if (!early_read_.empty()) abandon_kernel(early_reader_, early_read_);
  last_barrier_ = ++now_;
}

void SharedMemory::pass_warp_barrier(int warp, unsigned lanes) {
  ++now_;
  for_each_lane(lanes, [&](int lane) {
    for_each_lane(lanes, [&](int other) { warp_barriers_[warp * kLanes + lane][other] = now_; });
  });
}

SharedMemory::Word& SharedMemory::word_at(uintptr_t address) {
  const uintptr_t word = address / 4, page = word / kPageWords;
  if (std::exchange(recent_page_number_, page) != page) recent_page_ = pages_[page].data();
  return recent_page_[word % kPageWords];
}

const Symbol* SharedMemory::variable_at(uintptr_t address) {
  for (const Symbol* variable : recent_variables_) {
    if (variable != nullptr && address >= variable->start && address < variable->end) return variable;
  }
  const Symbol* symbol = symbol_at(address);
  if (symbol == nullptr || !symbol->is_declared_in_a_function()) return nullptr;
  return recent_variables_[lookups_++ % recent_variables_.size()] = symbol;
}

// What lies between the variables counts, so that an access there is reported as out of bounds.
bool SharedMemory::holds(const void* address) {
  const ProgramPart part = program_part_at(address_of(address));
  return part == ProgramPart::zeroed || part == ProgramPart::zeroed_and_stripped;
}

std::string SharedMemory::locate(uintptr_t address) {
  if (is_dynamic(address)) {
    return fmt::format("offset {} of {} bytes of dynamic shared memory",
                       static_cast<intptr_t>(address - address_of(dynamic_shared_memory())), dynamic_bytes_);
  }
  for (uintptr_t before = address; address - before < kMarginBytes; --before) {
    if (const Symbol* variable = variable_at(before)) {
      return fmt::format("offset {} of shared `{}` ({} bytes)", address - variable->start, variable->name(),
                         variable->end - variable->start);
    }
  }
  return fmt::format("shared address {:#x}", address);
}

void SharedMemory::check_bounds(const Access& access) {
  const uintptr_t start = address_of(access.address), end = start + access.bytes;
  if (is_dynamic(start)) {
    const uintptr_t first = address_of(dynamic_shared_memory());
    if (start >= first && end <= first + dynamic_bytes_) return;
  } else if (const Symbol* variable = variable_at(start)) {
    if (end <= variable->end) return;
  } else if (program_part_at(start) == ProgramPart::zeroed_and_stripped) {
    return;
  }
  kernel_fault("{} {} bytes out of bounds, at {}", access.verb(), access.bytes, locate(start));
}

bool SharedMemory::precedes(const Stamp& earlier, int thread) const {
  const int other = earlier.thread;
  return earlier.time < last_barrier_ || other == thread ||
         (other / kLanes == thread / kLanes && earlier.time < warp_barriers_[thread][other % kLanes]);
}

void SharedMemory::check_word(const Access& access, uintptr_t address, const Stamp& now) {
  Word& word = word_at(address);
  const int thread = now.thread;
  const auto check_against = [&](const Stamp& earlier, const char* deed) {
    if (precedes(earlier, thread) || (earlier.bytes & now.bytes) == 0) return;
    kernel_fault("{} {}, which {} {} with no barrier between them: a race", access.verb(), locate(address),
                 thread_name(earlier.thread), deed);
  };

  check_against(word.write, "wrote");
  if (word.write.time < block_start_) word.written = 0;
  if (access.kind == Kind::store) {
    check_against(word.first_read, "read");
    check_against(word.other_read, "read");
    word.write = now;
    word.written |= now.bytes;
    return;
  }
  if ((now.bytes & ~word.written) != 0 && early_read_.empty()) {
    early_reader_ = thread;
    early_read_ = fmt::format("{} unwritten memory at {}", access.verb(), locate(address));
  }
  // Atomics are stamped as reads: they race with stores, and not with each other.
  (precedes(word.first_read, thread) ? word.first_read : word.other_read) = now;
}

void SharedMemory::check(const Access& access) {
  check_bounds(access);
  const uintptr_t start = address_of(access.address);
  const unsigned bytes = access.bytes >= 4 ? 0xf : ((1U << access.bytes) - 1) << start % 4;
  const Stamp now{now_, static_cast<uint64_t>(current_thread()), bytes};
  for (int offset = 0; offset < access.bytes; offset += 4) check_word(access, start + offset, now);
}

void SharedMemory::mark_unwritten(const void* start, int bytes) {
  for (int offset = 0; offset < bytes; offset += 4) word_at(address_of(start) + offset).written = 0;
}

}  // namespace ringlet::sim
