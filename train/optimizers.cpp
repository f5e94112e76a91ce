#include <ringlet/train/optimizers.hpp>

#include <algorithm>
#include <utility>

#include <ringlet/core/backend.hpp>
#include <ringlet/core/error.hpp>
#include <ringlet/core/flat_buffer.hpp>
#include <ringlet/core/profile.hpp>
#include <ringlet/core/tensor_state.hpp>

namespace ringlet {
namespace {

float not_negative(const char* name, double value) {
  if (!(value >= 0)) fail("optimizer: {} cannot be {}", name, value);
  return static_cast<float>(value);
}

}  // namespace

Optimizer::Optimizer(std::vector<Tensor> parameters, double lr, double weight_decay, double clip)
    : parameters_(std::move(parameters)),
      offsets_{0},
      weight_decay_(not_negative("the weight decay", weight_decay)),
      clip_(not_negative("the clipping norm", clip)),
      device_lr_(Tensor::zeros({})),
      steps_(parameters_.size()) {
  if (parameters_.empty()) fail("optimizer: there is no parameter to train");
  for (const Tensor& parameter : parameters_) {
    if (std::ranges::count_if(parameters_, [&](const Tensor& other) { return other.is(parameter); }) > 1) {
      fail("optimizer: parameter {} was given twice", parameter.shape().str());
    }
    offsets_.push_back(offsets_.back() + padded(parameter.count()));
  }
  pack(parameters_);
  set_lr(lr);
}

void Optimizer::zero_grad() {
  for (const Tensor& parameter : parameters_) parameter.clear_grad();
}

void Optimizer::set_lr(double lr) {
  if (lr == lr_) return;
  const float rounded = not_negative("the learning rate", lr);
  backend().upload(device_lr_.data(), &rounded, sizeof rounded);
  lr_ = lr;
}

void Optimizer::step(const Tensor& loss) {
  const Span span("optimizer", Phase::update);
  find_runs();
  const Tensor norm = clip_ > 0 ? squared_norm() : Tensor();
  for (const auto& [first, last, count] : runs_) {
    float* steps = device_steps_.defined() ? device_steps_.data() + first : nullptr;
    if (steps != nullptr) {
      backend().affine(steps, 1, 1, steps, static_cast<int64_t>(last - first + 1));
      for (size_t index = first; index <= last; ++index) ++steps_[index];
    }
    update({.count = count,
            .weights = parameters_[first].data(),
            .gradients = parameters_[first].state().grad.data(),
            .lr = device_lr_.data(),
            .loss = loss.data(),
            .squared_norm = norm.data(),
            .max_norm = clip_,
            .weight_decay = weight_decay_},
           offsets_[first], steps);
  }
}

// Usually the whole model is one run. A parameter without a gradient splits it.
void Optimizer::find_runs() {
  runs_.clear();
  for (size_t index = 0; index < parameters_.size(); ++index) {
    if (!parameters_[index].state().has_grad) continue;
    const bool continues = !runs_.empty() && runs_.back().last + 1 == index &&
                           steps_[index - 1] == steps_[index] &&
                           adjacent(parameters_[index - 1], parameters_[index]);
    if (!continues) runs_.push_back({.first = index});
    runs_.back().last = index;
    runs_.back().count = offsets_[index + 1] - offsets_[runs_.back().first];
  }
}

Tensor Optimizer::squared_norm() const {
  Tensor parts = Tensor::empty({std::ssize(runs_)});
  float* part = parts.data();
  for (const Run& run : runs_) {
    backend().sum_of_squares(parameters_[run.first].state().grad.data(), run.count, 1, part++);
  }
  if (runs_.size() == 1) return parts;
  Tensor total = Tensor::empty({});
  backend().sum(parts.data(), parts.count(), 1, total.data());
  return total;
}

Tensor Optimizer::add_state(const std::string& name) {
  states_.push_back({name, Tensor::zeros({offsets_.back()})});
  return states_.back().tensor;
}

void Optimizer::count_steps() { device_steps_ = Tensor::zeros({std::ssize(parameters_)}); }

std::vector<NamedTensor> Optimizer::state() const {
  std::vector<NamedTensor> all;
  if (device_steps_.defined()) all.push_back({"steps", device_steps_});
  for (const auto& [name, flat] : states_) {
    for (size_t index = 0; index < parameters_.size(); ++index) {
      all.push_back(
          {fmt::format("{}.{}", name, index), flat.view(offsets_[index], parameters_[index].shape())});
    }
  }
  return all;
}

void Optimizer::state_changed() {
  if (!device_steps_.defined()) return;
  std::ranges::transform(device_steps_.values(), steps_.begin(),
                         [](float steps) { return static_cast<int64_t>(steps); });
}

Sgd::Sgd(std::vector<Tensor> parameters, const SgdOptions& options)
    : Optimizer(std::move(parameters), options.lr, options.weight_decay, options.clip),
      momentum_(not_negative("the momentum", options.momentum)) {
  if (momentum_ > 0) velocity_ = add_state("momentum_buffer");
}

void Sgd::update(const Update& common, int64_t offset, const float* /*steps*/) {
  backend().sgd({common, momentum_, velocity_.defined() ? velocity_.data() + offset : nullptr});
}

Adam::Adam(std::vector<Tensor> parameters, const AdamOptions& options)
    : Optimizer(std::move(parameters), options.lr, options.weight_decay, options.clip),
      options_(options),
      mean_(add_state("exp_avg")),
      mean_square_(add_state("exp_avg_sq")) {
  for (const double beta : {options.beta1, options.beta2}) {
    if (!(beta >= 0 && beta < 1)) fail("Adam: a beta is at least 0 and below 1, not {}", beta);
  }
  // With no epsilon, a weight whose gradient has always been 0 would become 0 / 0.
  if (!(options.epsilon > 0)) fail("Adam: epsilon must be positive, not {}", options.epsilon);
  count_steps();
}

void Adam::update(const Update& common, int64_t offset, const float* steps) {
  backend().adam({common, options_.beta1, options_.beta2, static_cast<float>(options_.epsilon),
                  decoupled_decay_, steps, mean_.data() + offset, mean_square_.data() + offset});
}

AdamW::AdamW(std::vector<Tensor> parameters, const AdamOptions& options)
    : Adam(std::move(parameters), options) {
  decoupled_decay_ = true;
}

}  // namespace ringlet
