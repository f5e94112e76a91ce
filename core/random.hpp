// Random numbers on the host. A sequence follows from its key, and is the same on every platform.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <vector>

#include <ringlet/core/tensor.hpp>

namespace ringlet {

class Random {
 public:
  // As in Random({seed, epoch, sample}).
  explicit Random(std::initializer_list<uint64_t> key);

  uint64_t bits();
  // In [0, bound).
  int64_t below(int64_t bound);
  double uniform(double low = 0, double high = 1);
  double normal();
  // 0 to count - 1, shuffled.
  std::vector<int32_t> permutation(int64_t count);

  Tensor uniform_tensor(const Shape& shape, double low, double high);
  Tensor normal_tensor(const Shape& shape, double deviation = 1);

  // Generators that differ only in their lane go on to give different numbers. Returns the lane before.
  uint64_t set_lane(uint64_t lane);
  bool operator==(const Random&) const = default;

 private:
  uint64_t counter_ = 0, lane_ = 0;
};

// The generator of first weights, of noise, and of the masks of samples that have no key. To seed it, assign
// to it: all ranks then draw the same numbers, until a DataParallel gives each its own.
Random& default_random();

// While one lives, `default_random` follows from the seed, the step and the rank. A resumed run then draws
// the same noise as one that never stopped, with nothing saved. The Trainer opens one for each step.
class StepRandomness {
 public:
  StepRandomness(uint64_t seed, int64_t step);
  ~StepRandomness();
  StepRandomness(const StepRandomness&) = delete;
  StepRandomness& operator=(const StepRandomness&) = delete;

 private:
  Random outer_;
};

// For Ringlet's own use: this process's rank, which is its lane of `default_random`.
int noise_rank();
void set_noise_rank(int rank);

}  // namespace ringlet
