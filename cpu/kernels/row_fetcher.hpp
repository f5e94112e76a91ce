// Asks for the short rows of a few arrays side by side, some lines at a time, between pieces of other work.
// The products' Lookahead is cheaper, but takes one array after another, and at most one row a round.
#pragma once

#include <algorithm>
#include <cstdint>

#include <ringlet/cpu/context.hpp>

namespace ringlet::cpu {

class RowFetcher {
 public:
  // `rows` runs of `width` floats. An address beyond the array does no harm.
  void add(const float* first, int64_t rows, int64_t width, int64_t pitch) {
    const bool is_aligned = (reinterpret_cast<uintptr_t>(first) / sizeof(float) | pitch) % kLineFloats == 0;
    Cursor& cursor = cursors_[count_++];
    cursor = {first, 0, width + (is_aligned ? 0 : kLineFloats), pitch};
    lines_ = std::max(lines_, rows * divide_up(cursor.width, kLineFloats));
  }
  void spread_over(int64_t rounds) { per_round_ = divide_up(lines_, rounds); }
  bool done() const { return lines_ <= 0; }

  [[gnu::always_inline]] void round() {
    if (done()) return;
    for (int k = 0; k < count_; ++k) {
      Cursor& cursor = cursors_[k];
      const float* row = cursor.row;
      int64_t at = cursor.at;
      for (int64_t line = 0; line < per_round_; ++line) {
        __builtin_prefetch(row + at);
        at += kLineFloats;
        if (at < cursor.width) continue;
        at = 0;
        row += cursor.pitch;
      }
      cursor.row = row;
      cursor.at = at;
    }
    lines_ -= per_round_;
  }

 private:
  struct Cursor {
    const float* row;
    int64_t at, width, pitch;
  };

  Cursor cursors_[Map::kArrays];
  int count_ = 0;
  int64_t lines_ = 0, per_round_ = 0;  // of each array
};

}  // namespace ringlet::cpu
