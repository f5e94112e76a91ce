// Counts an evaluation's guesses. Their logits stay on the device until there are many, so that the host
// seldom waits for it.
#pragma once

#include <vector>

#include <ringlet/core/tensor.hpp>
#include <ringlet/data/dataset.hpp>
#include <ringlet/train/confusion.hpp>

namespace ringlet {

class GuessCounter {
 public:
  explicit GuessCounter(const Dataset& data) : data_(data) {}

  // `logits` has a row for each of `samples`.
  void add(const Tensor& logits, const std::vector<int32_t>& samples);
  const Confusion& confusion();

 private:
  void count_waiting();

  const Dataset& data_;
  Tensor logits_;  // its first rows are those of the waiting samples
  std::vector<int32_t> waiting_;
  Confusion confusion_;
};

}  // namespace ringlet
