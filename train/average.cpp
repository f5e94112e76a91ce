#include <ringlet/train/average.hpp>

#include <algorithm>
#include <utility>

#include <ringlet/core/backend.hpp>
#include <ringlet/core/map.hpp>
#include <ringlet/core/ops.hpp>
#include <ringlet/core/profile.hpp>

namespace ringlet {

WeightAverage::WeightAverage(const Module& model, double decay) : step_(static_cast<float>(1 - decay)) {
  if (decay == 0) return;
  for (const NamedTensor& entry : model.state()) {
    const Tensor& weight = entry.tensor;
    // Counters are not averaged, and a tied weight has one average.
    if (weight.dtype() != DType::f32) {
      state_.push_back(entry);
      continue;
    }
    const auto tied = std::ranges::find_if(pairs_, [&](const Pair& pair) { return pair.weight.is(weight); });
    const Pair& pair =
        tied != pairs_.end() ? *tied : pairs_.emplace_back(Pair{weight, weight.detach().clone()});
    state_.push_back({entry.name, pair.average});
  }
}

void WeightAverage::reset() {
  if (has_begun_) return;
  for (const auto& [weight, average] : pairs_) average.copy_from(weight);
}

void WeightAverage::update() {
  if (pairs_.empty()) return;
  const Span span("ema", Phase::update);
  reset();
  if (!std::exchange(has_begun_, true)) return;
  for (const auto& [weight, average] : pairs_) {
    Tensor gap = weight.detach() - average;
    if (!weight.requires_grad()) gap = where(weight == average, 0, gap);  // a mask may hold infinities
    map_into(average, Formula::multiply_add, gap, step_, average);
  }
}

void WeightAverage::lend_to_model(const std::function<void()>& work) {
  swap();
  work();
  swap();
}

void WeightAverage::swap() {
  for (const auto& [weight, average] : pairs_) {
    const Tensor kept = weight.detach().clone();
    weight.copy_from(average);
    average.copy_from(kept);
  }
}

}  // namespace ringlet
