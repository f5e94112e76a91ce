// How the ranks divide a run of floats: one equal piece each, then a short rest that all of them hold.
#pragma once

#include <cstdint>

namespace ringlet {

// The length of each piece, in whole cache lines. It is 0 for a run that is not worth a collective of its
// own.
constexpr int64_t piece_of(int64_t count, int ranks) {
  constexpr int64_t kLine = 16, kShortest = 16384;
  return ranks == 1 || count < kShortest ? 0 : count / ranks / kLine * kLine;
}

}  // namespace ringlet
