// Runs a kernel on each instruction set and on 1, 2 and 7 threads.
//
// The operands are small integers. Every sum of their products is exact in any order, so the results must
// equal the reference, and one term too many or too few cannot hide in a tolerance.
#pragma once

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <random>

#include <ringlet/cpu/backend.hpp>
#include <ringlet/cpu/products/products.hpp>

namespace ringlet::cpu {

inline constexpr int kThreads[] = {1, 2, 7};

using Values = std::vector<float>;
using Kernel = std::function<void(const Context& context, float* out)>;

inline int pick(int least, int most) {
  static std::minstd_rand generator(7);
  return least + static_cast<int>(generator() % (most - least + 1));
}

inline Values integers(int64_t count) {
  Values values(count);
  for (float& value : values) value = static_cast<float>(pick(-3, 3));
  return values;
}

inline Backend& memory() {
  static const std::unique_ptr<Backend> backend = make_backend({});
  return *backend;
}

// The output starts as NaN, and has a margin on both sides that must stay so.
inline void check_everywhere(const Values& expected, const Kernel& kernel, float tolerance = 0) {
  constexpr size_t kMargin = 67;
  for (const std::string& set : instruction_sets()) {
    use_instruction_set(set);
    for (const int threads : kThreads) {
      Values out(expected.size() + 2 * kMargin, std::numeric_limits<float>::quiet_NaN());
      kernel({memory(), threads}, out.data() + kMargin);
      int wrong = 0, trampled = 0;
      const float *got = out.data() + kMargin, *want = expected.data();
      for (size_t i = 0, count = expected.size(); i < count; ++i) {
        if (got[i] != want[i] && !(std::abs(got[i] - want[i]) <= tolerance)) ++wrong;
      }
      for (size_t i = 0; i < kMargin; ++i) {
        trampled += !std::isnan(out[i]) || !std::isnan(got[expected.size() + i]);
      }
      INFO(set, " on ", threads, " threads");
      CHECK(wrong == 0);
      CHECK(trampled == 0);
    }
  }
  use_instruction_set(instruction_sets().front());

  std::vector<Values> outs(2, Values(expected.size(), std::numeric_limits<float>::quiet_NaN()));
  for (const int threads : {1, 2}) {
    fix_parts(threads);
    kernel({memory(), threads}, outs[threads - 1].data());
  }
  fix_parts(0);
  const auto is_close = [&](float got, float want) {
    return got == want || std::abs(got - want) <= tolerance;
  };
  INFO("in fixed parts");
  CHECK(std::ranges::equal(outs[0], expected, is_close));
  CHECK(outs[0] == outs[1]);
}

}  // namespace ringlet::cpu
