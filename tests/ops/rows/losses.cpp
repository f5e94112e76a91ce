// Rows for cross-entropies and scores.
#include <algorithm>
#include <cmath>

#include <tests/ops/rows/matrices.hpp>

namespace ringlet::table {
namespace {

double log_sum_exp(const Array& logits, int64_t row) {
  const int64_t classes = logits.shape[1];
  const auto first = logits.values.begin() + row * classes;
  const double most = *std::max_element(first, first + classes);
  double sum = 0;
  for (int64_t j = 0; j < classes; ++j) sum += std::exp(first[j] - most);
  return most + std::log(sum);
}

double loss_of(const Array& logits, int64_t row, int64_t target) {
  const int64_t classes = logits.shape[1];
  if (target < 0 || target >= classes) return std::nan("");
  return log_sum_exp(logits, row) - logits[row * classes + target];
}

Arrays mean_loss(const Array& logits, const std::vector<int32_t>& targets, int64_t global_count) {
  double sum = 0;
  for (int64_t row = 0; row < logits.shape[0]; ++row) sum += loss_of(logits, row, targets[row]);
  return {Array({}, sum / static_cast<double>(global_count))};
}

Row cross_entropy_row(int64_t rows, int64_t classes, int64_t global_count, double deviation = 2) {
  const std::vector<int32_t> targets = integers(rows, classes);
  return {.name = fmt::format("cross_entropy over {} rows, deviation {}", global_count, deviation),
          .inputs = {normal({rows, classes}, deviation)},
          .op = [=](const Tensors& in) -> Tensors {
            const auto count = global_count == rows ? std::nullopt : std::optional(global_count);
            return {cross_entropy(in[0], tensor_of(targets), count)};
          },
          .reference = [=](const Arrays& in) { return mean_loss(in[0], targets, global_count); },
          .terms = std::max(rows, classes),
          // A logit's rounding becomes a probability's relative error.
          .condition = 4 * deviation};
}

Row smoothed_row(int64_t rows, int64_t classes, double smoothing) {
  const std::vector<int32_t> targets = integers(rows, classes);
  const auto reference = [=](const Arrays& in) {
    Arrays loss = mean_loss(in[0], targets, rows + 2);
    loss[0][0] *= 1 - smoothing;
    for (int32_t each = 0; each < classes; ++each) {
      loss[0][0] += smoothing / static_cast<double>(classes) *
                    mean_loss(in[0], std::vector(rows, each), rows + 2)[0][0];
    }
    return loss;
  };
  return {.name = fmt::format("cross_entropy smoothed by {}", smoothing),
          .inputs = {normal({rows, classes}, 2)},
          .op = [=](const Tensors& in) -> Tensors {
            return {cross_entropy(in[0], tensor_of(targets), rows + 2, static_cast<float>(smoothing))};
          },
          .reference = reference,
          .terms = rows * classes,
          .condition = 8};
}

// The kernel itself, whose gradient may replace the logits.
Row fused_loss_row(const std::vector<int32_t>& targets, int64_t classes, bool with_gradient,
                   bool padded = false) {
  const auto rows = static_cast<int64_t>(targets.size());
  const auto op = [=](const Tensors& in) -> Tensors {
    const Tensor device_targets = tensor_of(targets);
    const Tensor logits = with_padding(in[0], padded && in[0].dtype() == DType::bf16);
    backend().cross_entropy({.rows = rows,
                             .classes = classes,
                             .logits = reals_of(logits),
                             .targets = device_targets.data<int32_t>(),
                             .losses = reals_of(in[1]),
                             .gradient = with_gradient ? reals_of(logits) : Reals(),
                             .scale = 0.5F,
                             .padding = logits.size(1) - classes});
    return {in[1], slice(logits, 1, 0, classes)};
  };
  const auto reference = [=](const Arrays& in) {
    Arrays out = {in[1], in[0]};
    for (int64_t row = 0; row < rows; ++row) {
      out[0][row] = loss_of(in[0], row, targets[row]);
      const double normalizer = log_sum_exp(in[0], row);
      for (int64_t j = 0; with_gradient && j < classes; ++j) {
        const int64_t i = row * classes + j;
        out[1][i] = 0.5 * (std::exp(in[0][i] - normalizer) - (j == targets[row] ? 1 : 0));
      }
    }
    return out;
  };
  const bool has_stray = std::ranges::any_of(targets, [&](int32_t t) { return t < 0 || t >= classes; });
  return {.name = with_gradient ? "cross_entropy kernel in place" : "cross_entropy kernel without a gradient",
          .inputs = {normal({rows, classes}, 2), blank({rows})},
          .op = op,
          .reference = reference,
          .terms = classes,
          .condition = 8,
          .forward_only = true,
          .expects_nan = has_stray};
}

Row head_loss_row(const Sizes& sizes, int64_t global_count) {
  const std::vector<int32_t> targets = integers(sizes.m, sizes.n);
  return {.name = fmt::format("linear_cross_entropy over {} rows", global_count),
          .inputs = {normal({sizes.m, sizes.k}), normal({sizes.n, sizes.k}, deviation_for(sizes.k))},
          .op = [=](const Tensors& in) -> Tensors {
            return {linear_cross_entropy(in[0], in[1], tensor_of(targets), global_count)};
          },
          .reference =
              [=](const Arrays& in) {
                return mean_loss(multiply(sizes, in[0], false, in[1], true), targets, global_count);
              },
          .terms = std::max({sizes.m, sizes.n, sizes.k}),
          .condition = 4,
          .multiplies = sizes.m * sizes.n * (sizes.k + 8),
          .is_product = true};
}

Row hits_row(const Input& logits, const std::vector<int32_t>& targets) {
  const auto reference = [=](const Arrays& in) -> Arrays {
    const int64_t classes = logits.shape[1];
    Array hits({2});
    for (int64_t row = 0; row < logits.shape[0]; ++row) {
      const int32_t target = targets[row];
      if (std::isnan(loss_of(in[0], row, target))) continue;
      const double* scores = &in[0].values[row * classes];
      int ahead = 0;
      for (int64_t j = 0; j < classes; ++j) {
        if (scores[j] > scores[target] || (scores[j] == scores[target] && j < target)) ++ahead;
      }
      hits[0] += ahead < 1 ? 1 : 0;
      hits[1] += ahead < 5 ? 1 : 0;
    }
    return {hits};
  };
  return {.name = "count_hits",
          .inputs = {logits},
          .op = [=](const Tensors& in) -> Tensors { return {count_hits(in[0], tensor_of(targets))}; },
          .reference = reference,
          .forward_only = true};
}

}  // namespace

Rows cross_entropy_rows() {
  return {
      cross_entropy_row(0, 10, 4),
      cross_entropy_row(1, 1, 1),
      cross_entropy_row(32, 10, 32),
      cross_entropy_row(9, 16, 9, 60),
      cross_entropy_row(7, 33, 19),
      cross_entropy_row(301, 3, 301),
      cross_entropy_row(5, 200, 5).unaligned(),
      cross_entropy_row(9, 17, 9, 60),
      cross_entropy_row(3, 1031, 3),
      cross_entropy_row(3, 4096, 3),
      cross_entropy_row(4, 10, 4).with_nan(0, 39),
      smoothed_row(0, 4, 0.125),
      smoothed_row(7, 10, 0.125),
      smoothed_row(3, 37, 1),
      fused_loss_row(integers(9, 10), 10, true),
      fused_loss_row(integers(5, 129), 129, true).unaligned(),
      fused_loss_row(integers(5, 131), 131, true, true),
      fused_loss_row({0, 50256}, 50257, true),
      fused_loss_row(integers(40, 5003), 5003, true).large(),
      fused_loss_row(integers(3, 2051), 2051, false).with_nan(0, 2050),
      fused_loss_row({1, -1, 10, 9, 1 << 30}, 10, false),
      fused_loss_row({3000, -7, 5}, 3000, false),
  };
}

Rows linear_cross_entropy_rows() {
  return {
      head_loss_row({0, 11, 8}, 3),
      head_loss_row({1, 2, 1}, 1),
      head_loss_row({7, 13, 5}, 20),
      head_loss_row({12, 300, 16}, 12).frozen(1),
      head_loss_row({12, 36, 16}, 12).frozen(0).unaligned(),
      head_loss_row({1100, 7, 4}, 1100),
      head_loss_row({5, 9, 4}, 5).with_nan(0, 7),
  };
}

Rows score_rows() {
  return {
      hits_row(normal({0, 10}), {}),
      hits_row(normal({1, 1}), {0}),
      hits_row(normal({67, 3}), integers(67, 3)),
      hits_row(normal({1031, 10}), integers(1031, 10)),
      hits_row(coarse({300, 12}), integers(300, 12)).unaligned(),
      hits_row(coarse({9, 264}), integers(9, 264)),
      hits_row(coarse({90, 203}), integers(90, 9)),
      hits_row(normal({4, 2}), {0, -1, 2, 1 << 30}),
      hits_row(normal({3, 4}), {0, 0, 0}).with_nan(0, 7),
      hits_row(normal({3, 5}), {0, 2, 0}).with_nan(0, 7),
  };
}

}  // namespace ringlet::table
