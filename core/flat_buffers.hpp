// Parameters that lie end to end, and their gradients likewise. A bucket of the all-reduce is then a plain
// slice, and an optimizer's step is one pass.
#pragma once

#include <memory>
#include <vector>

#include <ringlet/core/tensor.hpp>

namespace ringlet {

// The room that `count` floats take, so that every slice starts on a cache line. The gaps hold zeros.
constexpr int64_t padded(int64_t count) { return (count + 15) / 16 * 16; }

// It lives as long as a parameter lies in it. The reducer and the optimizers only borrow its slices.
class FlatBuffers {
 public:
  // Moves `parameters` into new buffers, with their views and gradients. The tensors of `header` move in
  // before the first gradient, where they can travel with a bucket.
  static std::shared_ptr<const FlatBuffers> gather(const std::vector<Tensor>& parameters,
                                                   const std::vector<Tensor>& header = {});

  // From the start of one of its parameters to the end of another.
  Tensor gradients(const Tensor& first, const Tensor& last) const;
  // The header, and the gradients up to the end of `last` if that is defined.
  Tensor header(const Tensor& last = {}) const;

 private:
  Tensor values_, gradients_;
  int64_t header_size_ = 0;
};

// Whether parameter `second` comes right after `first` in the same buffers.
bool adjacent(const Tensor& first, const Tensor& second);

}  // namespace ringlet
