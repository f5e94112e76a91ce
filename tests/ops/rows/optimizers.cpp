// Rows for the optimizers' kernels, against PyTorch's formulas.
#include <algorithm>
#include <cmath>

#include <ringlet/core/error.hpp>
#include <tests/ops/table.hpp>

namespace ringlet::table {
namespace {

enum Place { kWeights, kGradients, kFirstState, kSecondState, kRate, kLoss, kSquaredNorm, kStep };

struct Options {
  float decay = 0;
  float max_norm = 0;  // the norm is 4
  double loss = 1;
  bool rounds = false;     // it keeps a copy of the weights in bf16
  bool is_sparse = false;  // runs of the gradient are zero
};

// Only the kernel and its formula are left to fill in.
Row update_row(const std::string& name, int64_t count, const Options& options, const Input& first_state,
               const Input& second_state) {
  return {.name = fmt::format("{}, decay {}, max norm {}, loss {}{}{}", name, options.decay, options.max_norm,
                              options.loss, options.rounds ? ", rounded too" : "",
                              options.is_sparse ? ", sparse" : ""),
          .inputs = {normal({count}), normal({count}), first_state, second_state, constant({}, 0.5),
                     constant({}, options.loss).only_if(options.max_norm > 0 || options.loss != 1),
                     constant({}, 16).only_if(options.max_norm > 0)},
          .forward_only = true};
}

Tensor copy_for(const Tensors& in, const Options& options) {
  return options.rounds ? to(in[kWeights], DType::bf16) : Tensor();
}

// The new weights. It throws unless `rounded` has them too.
Tensor weights_of(const Tensors& in, const Tensor& rounded) {
  if (rounded.defined() && rounded.values() != to(in[kWeights], DType::bf16).values()) {
    fail("the copy in bf16 is not the weights, rounded");
  }
  return in[kWeights];
}

Update update_of(const Tensors& in, const Options& options, const Tensor& rounded) {
  return {.count = in[kWeights].count(),
          .weights = in[kWeights].data(),
          .gradients = in[kGradients].data(),
          .lr = in[kRate].data(),
          .loss = in[kLoss].data(),
          .squared_norm = in[kSquaredNorm].data(),
          .max_norm = options.max_norm,
          .weight_decay = options.decay,
          .rounded = reals_of(rounded).as<Bfloat16>()};
}

bool is_zeroed(const Options& options, int64_t i) { return options.is_sparse && i % 61 < 39; }

double clipped_gradient(const Arrays& in, const Options& options, int64_t i) {
  if (is_zeroed(options, i)) return 0;
  if (options.max_norm == 0) return in[kGradients][i];
  return in[kGradients][i] * std::min(1.0, options.max_norm / (std::sqrt(in[kSquaredNorm][0]) + 1e-6));
}

Row sgd_row(int64_t count, float momentum, const Options& options = {}, bool nesterov = false) {
  Row row = update_row(fmt::format("sgd, momentum {}{}", momentum, nesterov ? ", Nesterov" : ""), count,
                       options, normal({count}).only_if(momentum != 0), Input().only_if(false));
  row.op = [=](const Tensors& in) -> Tensors {
    const Tensor rounded = copy_for(in, options);
    backend().sgd({update_of(in, options, rounded), momentum, in[kFirstState].data(), nesterov});
    return {weights_of(in, rounded), in[kFirstState]};
  };
  row.reference = [=](const Arrays& in) -> Arrays {
    Array weights = in[kWeights], velocity = in[kFirstState];
    for (int64_t i = 0; std::isfinite(options.loss) && i < count; ++i) {
      double change = clipped_gradient(in, options, i) + options.decay * weights[i];
      if (momentum != 0) {
        velocity[i] = momentum * velocity[i] + change;
        change = nesterov ? change + momentum * velocity[i] : velocity[i];
      }
      weights[i] -= in[kRate][0] * change;
    }
    return {weights, velocity};
  };
  return row;
}

Row adam_row(int64_t count, bool decoupled, int step, const Options& options = {}) {
  // The first step starts from zeros, where an inexact 1 - beta2 shows most.
  Row row =
      update_row(fmt::format("{}, step {}", decoupled ? "adamw" : "adam", step), count, options,
                 normal({count}, step == 1 ? 0 : 1), step == 1 ? constant({count}, 0) : positive({count}));
  row.inputs.push_back(constant({}, step));
  row.op = [=](const Tensors& in) -> Tensors {
    const Tensor rounded = copy_for(in, options);
    std::vector<float> gradients = in[kGradients].values();
    for (int64_t i = 0; i < count; ++i) gradients[i] = is_zeroed(options, i) ? 0 : gradients[i];
    in[kGradients].assign(gradients);
    AdamUpdate update{update_of(in, options, rounded)};
    update.decoupled_decay = decoupled;
    update.step = in[kStep].data();
    update.mean = in[kFirstState].data();
    update.mean_square = in[kSecondState].data();
    backend().adam(update);
    return {weights_of(in, rounded), in[kFirstState], in[kSecondState]};
  };
  row.reference = [=](const Arrays& in) -> Arrays {
    Array weights = in[kWeights], mean = in[kFirstState], mean_square = in[kSecondState];
    const double rate = in[kRate][0];
    for (int64_t i = 0; std::isfinite(options.loss) && i < count; ++i) {
      const double gradient = clipped_gradient(in, options, i) + (decoupled ? 0 : options.decay * weights[i]);
      if (decoupled) weights[i] *= 1 - rate * options.decay;
      mean[i] = 0.9 * mean[i] + 0.1 * gradient;
      mean_square[i] = 0.999 * mean_square[i] + 0.001 * gradient * gradient;
      const double deviation = std::sqrt(mean_square[i] / (1 - std::pow(0.999, step)));
      weights[i] -= rate * mean[i] / (1 - std::pow(0.9, step)) / (deviation + 1e-8);
    }
    return {weights, mean, mean_square};
  };
  return row;
}

}  // namespace

Rows optimizer_rows() {
  Rows rows = {
      sgd_row(68, 0.9F, {.decay = 0.1F}).unaligned(),  sgd_row(37, 0.9F).with_nan(kGradients, 36),
      sgd_row(150'001, 0.9F, {.decay = 0.1F}).large(), adam_row(68, true, 3, {.decay = 0.1F}).unaligned(),
      adam_row(37, false, 2).with_nan(kGradients, 3),  adam_row(150'001, true, 5, {.decay = 0.1F}).large(),
  };
  // Only a weight with no gradient, no history and no decay may rest.
  for (const int step : {1, 2}) {
    rows.insert(rows.end(), {adam_row(700, false, step, {.rounds = true, .is_sparse = true}),
                             adam_row(200, true, step, {.decay = 0.1F, .is_sparse = true})});
  }
  for (const int64_t count : {0, 1, 7, 256, 4099}) {
    rows.insert(rows.end(), {sgd_row(count, 0), sgd_row(count, 0.9F), adam_row(count, false, 1),
                             adam_row(count, true, 2)});
  }
  for (const Options& options : {Options{.decay = 0.1F},
                                 {.decay = 0.1F, .max_norm = 1},
                                 {.max_norm = 100},
                                 {.rounds = true},
                                 {.loss = HUGE_VAL, .rounds = true},
                                 {.decay = 0.1F, .loss = std::nan("")},
                                 {.loss = HUGE_VAL}}) {
    rows.insert(rows.end(),
                {sgd_row(70, 0, options), sgd_row(70, 0.5F, options), sgd_row(70, 0.5F, options, true),
                 adam_row(70, false, 10, options), adam_row(70, true, 20'000, options)});
  }
  return rows;
}

}  // namespace ringlet::table
