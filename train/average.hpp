// --ema: a moving average of a model's weights and running statistics, as PyTorch's AveragedModel keeps with
// get_ema_multi_avg_fn and use_buffers=True.
#pragma once

#include <functional>
#include <vector>

#include <ringlet/layers/module.hpp>

namespace ringlet {

class WeightAverage {
 public:
  // With a decay of 0 there is no average, and it takes no memory.
  WeightAverage(const Module& model, double decay);

  // Under the names of the model's state, to save or to overwrite. After overwriting it, call `restored`.
  const std::vector<NamedTensor>& state() const { return state_; }
  void restored() { has_begun_ = true; }
  // Copies the weights, unless the average has begun. The first `update` does so too.
  void reset();
  void update();

  // Runs `work` with the average in the model's place.
  void lend_to_model(const std::function<void()>& work);
  // The model and the average trade places.
  void swap();

 private:
  struct Pair {
    Tensor weight, average;
  };

  float step_;
  std::vector<Pair> pairs_;
  std::vector<NamedTensor> state_;
  bool has_begun_ = false;
};

}  // namespace ringlet
