// Random numbers on the host. A sequence depends on its key alone, never on the rank or the platform.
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

 private:
  uint64_t counter_ = 0;
};

// The generator from which layers draw their first weights. To seed it, assign to it.
Random& default_random();

}  // namespace ringlet
