// The arithmetic of a reduction on the host.
#pragma once

#include <cmath>
#include <cstddef>

#include <ringlet/core/process_group.hpp>

namespace ringlet::comm {

// out = a op b, where `out` may be `a` or `b`. A NaN wins, so that no rank's NaN is lost.
inline void combine(ReduceOp op, const float* a, const float* b, float* out, size_t count) {
  const auto apply = [=](auto function) {
    for (size_t i = 0; i < count; ++i) out[i] = function(a[i], b[i]);
  };
  switch (op) {
    case ReduceOp::sum:
      return apply([](float x, float y) { return x + y; });
    case ReduceOp::max:
      return apply([](float x, float y) { return x > y || std::isnan(x) ? x : y; });
    case ReduceOp::min:
      return apply([](float x, float y) { return x < y || std::isnan(x) ? x : y; });
  }
}

}  // namespace ringlet::comm
