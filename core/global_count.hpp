// The number of samples, or tokens, that a step has on all ranks together.
#pragma once

#include <cstdint>

namespace ringlet {

// Giving it to a loss, or dividing a tensor by it, makes this rank's part of a sum over the job: the ranks'
// values add up to the global mean, and so do their gradients. It is no plain number, since a loss divided by
// a plain number would be taken for this rank's own mean.
class GlobalCount {
 public:
  constexpr GlobalCount(int64_t count = 0) : count_(count) {}

  // For counting and printing.
  constexpr int64_t value() const { return count_; }
  bool operator==(const GlobalCount&) const = default;

 private:
  int64_t count_;
};

}  // namespace ringlet
