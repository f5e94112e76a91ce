// Shared memory: its bounds, which of it the block has written, and races between the block's threads.
//
// A `__shared__` variable is a static one, found through the symbol table. Each of its words remembers its
// last accesses. Two accesses by different threads race if one writes and no barrier lies between them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <unordered_map>

#include <ringlet/cuda/sim/accesses.hpp>
#include <ringlet/cuda/sim/scheduler.hpp>
#include <ringlet/cuda/sim/state.hpp>
#include <ringlet/cuda/sim/symbols.hpp>

namespace ringlet::sim {

class SharedMemory {
 public:
  void start_block(size_t dynamic_bytes);
  // The whole block has reached a barrier, or the end.
  void pass_barrier();
  void pass_warp_barrier(int warp, unsigned lanes);

  static bool holds(const void* address);
  void check(const Access& access);
  // For the target of a cp.async that is under way.
  void mark_unwritten(const void* start, int bytes);

 private:
  // Time goes up by one at each barrier of any kind.
  using Time = uint64_t;

  struct Stamp {
    Time time : 50;
    uint64_t thread : 10;
    uint64_t bytes : 4;  // a bit for each byte of the word
  };

  struct Word {
    Stamp write;
    // Warps run one after another, so if any reader races with a later writer, one of these does.
    Stamp first_read, other_read;
    unsigned written;  // bytes, if `write` is of this block
  };

  Word& word_at(uintptr_t address);
  const Symbol* variable_at(uintptr_t address);
  std::string locate(uintptr_t address);
  void check_bounds(const Access& access);
  bool precedes(const Stamp& earlier, int thread) const;
  void check_word(const Access& access, uintptr_t address, const Stamp& now);

  static constexpr size_t kPageWords = 1024;
  std::unordered_map<uintptr_t, std::array<Word, kPageWords>> pages_;
  uintptr_t recent_page_number_ = 0;
  Word* recent_page_ = nullptr;
  size_t dynamic_bytes_ = 0;
  std::array<const Symbol*, 4> recent_variables_{};
  size_t lookups_ = 0;
  Time now_ = 0, block_start_ = 0, last_barrier_ = 0;
  // When each thread last shared a __syncwarp with each lane of its warp.
  std::array<std::array<Time, kLanes>, kMostThreads> warp_barriers_{};
  // A read of unwritten memory is reported at the next barrier, unless a write shows it to be half of a race.
  int early_reader_ = 0;
  std::string early_read_;
};

}  // namespace ringlet::sim
