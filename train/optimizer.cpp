#include <ringlet/train/optimizer.hpp>

#include <algorithm>
#include <cmath>
#include <utility>

#include <ringlet/core/autograd.hpp>
#include <ringlet/core/backend.hpp>
#include <ringlet/core/error.hpp>
#include <ringlet/core/flat_buffers.hpp>
#include <ringlet/core/ops.hpp>
#include <ringlet/core/profile.hpp>
#include <ringlet/core/tensor_state.hpp>

namespace ringlet {
namespace {

double not_negative(const char* name, double value) {
  if (!(value >= 0)) fail("optimizer: {} cannot be {}", name, value);
  return value;
}

bool trains(const Tensor& parameter) { return parameter.requires_grad() || parameter.state().has_grad; }

bool lie_end_to_end(const std::vector<Tensor>& first, const std::vector<Tensor>& second) {
  if (first.empty()) return true;
  return first[0].state().storage == second[0].state().storage &&
         first[0].data() + padded(first[0].count()) == second[0].data();
}

}  // namespace

Optimizer::Optimizer(const ParameterGroups& parameters, Rule rule)
    : rule_(std::move(rule)), ranks_(parameters.sharded_over) {
  not_negative("the clipping norm", rule_.clip);
  for (const auto& [tensors, lr_scale, weight_decay] : parameters.groups) {
    for (const Tensor& tensor : tensors) {
      if (tensor.state().node != nullptr) fail("the result of {} is no parameter", tensor.state().node->op);
      if (std::ranges::any_of(members_, [&](const Member& other) { return other.parameter.is(tensor); })) {
        fail("optimizer: parameter {} was given twice", tensor.shape().str());
      }
      members_.push_back({tensor, groups_.size()});
    }
    const double decay = not_negative("the weight decay", weight_decay.value_or(rule_.weight_decay));
    groups_.push_back({not_negative("a group's lr_scale", lr_scale), static_cast<float>(decay)});
  }
  if (members_.empty()) fail("optimizer: there is no parameter to train");

  device_lrs_ = Tensor::zeros({std::ssize(groups_)});
  if (rule_.counts_steps) device_steps_ = Tensor::zeros({std::ssize(members_)});
  set_lr(rule_.lr);
  std::vector<Member*> trainable;
  for (Member& member : members_) {
    if (trains(member.parameter)) trainable.push_back(&member);
  }
  add_state(trainable);
}

void Optimizer::zero_grad() {
  for (const Member& member : members_) member.parameter.clear_grad();
  admit_thawed();
}

void Optimizer::set_lr(double lr) {
  if (not_negative("the learning rate", lr) == lr_) return;
  std::vector<float> rates;
  rates.reserve(groups_.size());
  for (const Group& group : groups_) rates.push_back(static_cast<float>(lr * group.lr_scale));
  device_lrs_.assign(rates);
  lr_ = lr;
}

void Optimizer::step(const Tensor& loss) {
  const Span span("optimizer", Phase::update);
  const NoGrad no_grad;
  admit_thawed();
  if (rule_.counts_steps && device_steps_.state().storage->written_at > steps_read_at_) read_steps();
  find_runs();
  update_all(loss, rule_.clip > 0 ? squared_norm() : Tensor());
  if (is_sharded()) gather_weights();
}

void Optimizer::catch_up() {
  for (const Member& member : members_) member.parameter.note_write();
  if (rule_.counts_steps) read_steps();
}

void Optimizer::read_steps() {
  const std::vector<float> counted = device_steps_.values();
  for (size_t index = 0; index < members_.size(); ++index)
    members_[index].steps = std::llround(counted[index]);
  steps_read_at_ = tick();
}

// A frozen parameter takes no room for a gradient or for state. A DataParallel lays out its own parameters.
void Optimizer::admit_thawed() {
  std::vector<Tensor> homeless;
  std::vector<Member*> stateless;
  for (Member& member : members_) {
    const TensorState& state = member.parameter.state();
    if (!trains(member.parameter)) continue;
    if (state.home == nullptr && (state.observer == nullptr || state.has_grad))
      homeless.push_back(member.parameter);
    if (!member.has_state) stateless.push_back(&member);
  }
  if (!homeless.empty()) FlatBuffers::gather(homeless);
  if (!stateless.empty()) add_state(stateless);
}

// Each kind of state is laid out as the parameters are.
void Optimizer::add_state(const std::vector<Member*>& members) {
  const auto shape_of = [&](const Tensor& parameter) {
    const Cut cut = cut_of(parameter);
    return cut.piece > 0 ? Shape{cut.piece + cut.rest} : parameter.shape();
  };
  int64_t total = 0;
  for (Member* member : members) {
    total += padded(shape_of(member->parameter).count());
    member->has_state = true;
  }
  for (size_t kind = 0; kind < rule_.state.size(); ++kind) {
    const Tensor flat = Tensor::zeros({total});
    int64_t offset = 0;
    for (Member* member : members) {
      member->state.push_back(flat.view(offset, shape_of(member->parameter)));
      offset += padded(member->state.back().count());
    }
  }
}

// Usually the whole model is one run. A parameter without a gradient, or of another group, splits it.
void Optimizer::find_runs() {
  runs_.clear();
  for (size_t index = 0; index < members_.size(); ++index) {
    const Member& member = members_[index];
    if (!member.parameter.state().has_grad) continue;
    const Member* before = !runs_.empty() && runs_.back().last + 1 == index ? &members_[index - 1] : nullptr;
    const bool continues = before != nullptr && before->group == member.group &&
                           before->steps == member.steps && adjacent(before->parameter, member.parameter) &&
                           lie_end_to_end(before->state, member.state);
    if (!continues) runs_.push_back({.first = index});
    runs_.back().last = index;
    runs_.back().count += padded(member.parameter.count());
  }
}

void Optimizer::count_step() {
  if (!rule_.counts_steps) return;
  for (const auto& [first, last, count] : runs_) {
    float* steps = device_steps_.data() + first;
    backend().map(Map::over_row(static_cast<int64_t>(last - first + 1), steps, Formula::add,
                                Strided::row(steps), Strided::constant(1)));
    for (size_t index = first; index <= last; ++index) ++members_[index].steps;
  }
}

Tensor Optimizer::squared_norm() const {
  Tensor parts = Tensor::empty({std::ssize(runs_)});
  float* part = parts.data();
  for (const Run& run : runs_) {
    backend().reduce(
        {Reduce::Kind::sum_of_squares, members_[run.first].parameter.grad().data(), part++, run.count});
  }
  return runs_.size() == 1 ? parts : sum(parts);
}

void Optimizer::update_all(const Tensor& loss, const Tensor& squared_norm) {
  if (is_sharded()) fail("an optimizer of your own cannot be sharded, since it may need whole tensors");
  if (loss.defined() && !std::isfinite(loss.item())) return;
  count_step();
  const double clip = squared_norm.defined() ? rule_.clip / (std::sqrt(squared_norm.item()) + 1e-6) : 1;
  for (const Member& member : members_) {
    const Tensor gradient = member.parameter.grad();
    if (!gradient.defined()) continue;
    const Group& group = groups_[member.group];
    update({member.parameter, clip >= 1 ? gradient : gradient * static_cast<float>(clip), member.state,
            lr_ * group.lr_scale, group.weight_decay, member.steps});
    member.parameter.note_write();
  }
}

void Optimizer::update(const Step& /*step*/) { fail("an optimizer of your own must override update"); }

std::vector<NamedTensor> Optimizer::state(const Module& model) const {
  const std::vector<NamedTensor> named = model.named_parameters();
  std::vector<NamedTensor> all;
  for (size_t index = 0; index < members_.size(); ++index) {
    const Member& member = members_[index];
    if (!member.has_state) continue;
    const auto found = std::ranges::find_if(
        named, [&](const NamedTensor& entry) { return entry.tensor.is(member.parameter); });
    if (found == named.end())
      fail("optimizer: parameter {} is not one of this model's", member.parameter.shape().str());
    if (rule_.counts_steps)
      all.push_back({"step." + found->name, device_steps_.view(static_cast<int64_t>(index), {})});
    for (size_t kind = 0; kind < rule_.state.size(); ++kind) {
      all.push_back({rule_.state[kind] + "." + found->name, member.state[kind]});
    }
  }
  return all;
}

void Optimizer::keep_state_for(const Tensor& parameter) {
  for (Member& member : members_) {
    if (member.parameter.is(parameter) && !member.has_state) add_state({&member});
  }
}

}  // namespace ringlet
