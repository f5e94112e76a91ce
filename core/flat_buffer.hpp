// Lays parameters end to end, and their gradients likewise. A bucket of the all-reduce is then a plain slice,
// and an optimizer step is one pass.
#pragma once

#include <vector>

#include <ringlet/core/tensor.hpp>

namespace ringlet {

// Floats that lead a gradient header, for numbers that should be summed over the ranks along with the
// gradients. One more float for each parameter follows them.
inline constexpr int64_t kTallySize = 16;

// The room that `count` floats take, so that every slice starts on a cache line. The gaps hold zeros.
constexpr int64_t padded(int64_t count) { return (count + 15) / 16 * 16; }

// Moves those of `parameters` that are not yet in a flat buffer into a new one.
void pack(const std::vector<Tensor>& parameters);

// Whether `second` comes right after `first` in the same flat buffer.
bool adjacent(const Tensor& first, const Tensor& second);

// The floats from the start of `first` to the end of `last`, in one flat buffer.
Tensor stretch(const Tensor& first, const Tensor& last);

}  // namespace ringlet
