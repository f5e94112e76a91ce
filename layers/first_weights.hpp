// A layer starts the same on every rank, also where no DataParallel will copy it, as in a fixed teacher.
#pragma once

#include <cmath>

#include <ringlet/core/random.hpp>

namespace ringlet {

template <class Draw>
Tensor drawn_alike_on_all_ranks(const Draw& draw) {
  Random random = default_random();
  const uint64_t lane = random.set_lane(0);
  Tensor weights = draw(random);
  random.set_lane(lane);
  default_random() = random;
  return weights;
}

// Uniform within ± sqrt(gain / fan_in).
inline Tensor first_weights(const Shape& shape, int64_t fan_in, double gain = 1) {
  const double bound = std::sqrt(gain) / std::sqrt(static_cast<double>(fan_in));
  return drawn_alike_on_all_ranks(
      [&](Random& random) { return random.uniform_tensor(shape, -bound, bound); });
}

}  // namespace ringlet
