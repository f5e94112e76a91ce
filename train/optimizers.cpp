#include <ringlet/train/optimizers.hpp>

#include <ringlet/core/backend.hpp>
#include <ringlet/core/error.hpp>

namespace ringlet {

void FusedOptimizer::update_all(const Tensor& loss, const Tensor& squared_norm) {
  count_step();
  for (const auto& [first, last, count] : runs_) {
    const Member& member = members_[first];
    update_run({.count = count,
                .weights = member.parameter.data(),
                .gradients = member.parameter.grad().data(),
                .lr = device_lrs_.data() + member.group,
                .loss = loss.data(),
                .squared_norm = squared_norm.data(),
                .max_norm = static_cast<float>(rule_.clip),
                .weight_decay = groups_[member.group].weight_decay},
               member.state, rule_.counts_steps ? device_steps_.data() + first : nullptr);
    for (size_t index = first; index <= last; ++index) members_[index].parameter.note_write();
  }
}

Sgd::Sgd(const ParameterGroups& parameters, const SgdOptions& options)
    : FusedOptimizer(parameters,
                     {.lr = options.lr,
                      .weight_decay = options.weight_decay,
                      .clip = options.clip,
                      .state = std::vector<std::string>(options.momentum > 0 ? 1 : 0, "momentum_buffer"),
                      .counts_steps = false}),
      options_(options) {
  if (!(options.momentum >= 0)) fail("Sgd: the momentum cannot be {}", options.momentum);
  if (options.nesterov && options.momentum == 0) fail("Sgd: Nesterov's form needs a momentum");
}

void Sgd::update_run(const Update& common, const std::vector<Tensor>& state, const float* /*steps*/) {
  backend().sgd({common, static_cast<float>(options_.momentum), state.empty() ? nullptr : state[0].data(),
                 options_.nesterov});
}

Adam::Adam(const ParameterGroups& parameters, const AdamOptions& options, bool decoupled_decay)
    : FusedOptimizer(parameters, {.lr = options.lr,
                                  .weight_decay = options.weight_decay.value_or(decoupled_decay ? 0.01 : 0),
                                  .clip = options.clip,
                                  .state = {"exp_avg", "exp_avg_sq"}}),
      options_(options),
      decoupled_decay_(decoupled_decay) {
  for (const double beta : {options.beta1, options.beta2}) {
    if (!(beta >= 0 && beta < 1)) fail("Adam: a beta is at least 0 and below 1, not {}", beta);
  }
  // With no epsilon, a weight whose gradient has always been 0 would become 0 / 0.
  if (!(options.epsilon > 0)) fail("Adam: epsilon must be positive, not {}", options.epsilon);
}

void Adam::update_run(const Update& common, const std::vector<Tensor>& state, const float* steps) {
  backend().adam({common, options_.beta1, options_.beta2, static_cast<float>(options_.epsilon),
                  decoupled_decay_, steps, state[0].data(), state[1].data()});
}

}  // namespace ringlet
