// Fetches the data that will be needed next, a few cache lines at a time, while a kernel computes.
//
// A core cannot wait for memory and multiply at once unless it asks early. Asking for everything in one burst
// stalls it just the same, so the kernels spread the requests through their inner loops.
#pragma once

#include <array>
#include <cstdint>

#include <ringlet/cpu/context.hpp>

namespace ringlet::cpu {

class Lookahead {
 public:
  // Queues `rows` runs of `width` floats, `stride` floats apart.
  void add(const float* first, int64_t rows, int64_t width, int64_t stride) {
    if (rows <= 0 || width <= 0) return;
    if (width == stride) {
      width *= rows;
      rows = 1;
    }
    const auto start = reinterpret_cast<uintptr_t>(first);
    const bool aligned = start % kLineBytes == 0 && (rows == 1 || stride * kFloatBytes % kLineBytes == 0);
    const int64_t row_lines = divide_up(width * kFloatBytes, kLineBytes) + (aligned ? 0 : 1);
    blocks_[queued_++] = {start, rows, row_lines, stride * kFloatBytes - row_lines * kLineBytes};
    lines_ += rows * row_lines;
  }

  // Spreads the queue over the coming `rounds` calls of `round`. If there are more rounds than lines, the
  // last ones fetch, so that nothing is evicted again before its use.
  void spread_over(int64_t rounds) {
    per_round_ =
        static_cast<int>(std::min<int64_t>(divide_up(lines_, std::max<int64_t>(rounds, 1)), kMostPerRound));
    idle_rounds_ = lines_ == 0 ? kNever : rounds - lines_;
    left_in_row_ = blocks_[0].row_lines;
    next_ = blocks_[0].start;
  }

  // Whether the next `rounds` rounds have anything to fetch. If not, they count as passed.
  bool wanted_within(int64_t rounds) {
    if (idle_rounds_ < rounds) return true;
    idle_rounds_ -= rounds;
    return false;
  }

  [[gnu::always_inline]] void round() {
    for (int line = 0; line < per_round_; ++line) {
      __builtin_prefetch(reinterpret_cast<const void*>(next_), 0, kToSecondLevel);
      next_ += kLineBytes;
      if (--left_in_row_ == 0) [[unlikely]]
        start_next_row();
    }
  }

 private:
  static constexpr int64_t kLineBytes = 64, kFloatBytes = sizeof(float);
  static constexpr int kToSecondLevel = 2;
  static constexpr int kMostPerRound = 8;  // memory delivers no more than this
  static constexpr int64_t kNever = INT64_MAX;

  // Addresses are integers here, because a prefetch may pass the end of an array and a pointer may not.
  struct Block {
    uintptr_t start;
    int64_t rows, row_lines, gap_bytes;
  };

  [[gnu::always_inline]] void start_next_row() {
    next_ += blocks_[current_].gap_bytes;
    if (--blocks_[current_].rows == 0) {
      if (++current_ == queued_) {
        per_round_ = 0;
        idle_rounds_ = kNever;
        return;
      }
      next_ = blocks_[current_].start;
    }
    left_in_row_ = blocks_[current_].row_lines;
  }

  std::array<Block, 3> blocks_{};
  int queued_ = 0, current_ = 0, per_round_ = 0;
  int64_t lines_ = 0, left_in_row_ = 0, idle_rounds_ = kNever;
  uintptr_t next_ = 0;
};

}  // namespace ringlet::cpu
