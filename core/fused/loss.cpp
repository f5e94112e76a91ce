// Losses and scores. A loss ends the forward pass, so the cross-entropies compute their gradients at once,
// while the logits are still in the cache.
#include <ringlet/core/ops/common.hpp>

#include <algorithm>

#include <ringlet/core/tensor_state.hpp>

namespace ringlet {
namespace {

// How many logits `linear_cross_entropy` holds at once: 128 MiB. Each slice reads the whole weight again.
constexpr int64_t kLogitsPerSlice = int64_t{32} << 20;

void check_targets(const char* op, const Tensor& x, const Tensor& targets) {
  if (x.shape().rank() != 2 || x.size(1) == 0 || targets.dtype() != DType::i32 ||
      targets.shape() != Shape{x.size(0)}) {
    fail("{}: input {} needs one i32 target for each row, not {} {}", op, x.shape().str(),
         name_of(targets.dtype()), targets.shape().str());
  }
}

float one_over(const char* op, std::optional<GlobalCount> global_count, int64_t rows) {
  const int64_t count = global_count.value_or(rows).value();
  if (count < 0 || (count == 0 && rows > 0)) {
    fail("{}: {} rows cannot have a global count of {}", op, rows, count);
  }
  return count > 0 ? 1 / static_cast<float>(count) : 0;
}

Tensor gradient_for(const Tensor& input) {
  return needs_backward({input}) ? Tensor::empty(input.shape()) : Tensor();
}

// `gradient` was computed for a `dloss` of 1, which is what it nearly always is.
void add_scaled(const Tensor& input, const Tensor& gradient, const Tensor& dloss) {
  if (!gradient.defined()) return;
  if (!dloss.state().is_one) map_into(gradient, Formula::multiply, gradient, dloss);
  add_gradient(input, gradient);
}

Tensor total_of(const Tensor& losses, float scale) {
  Tensor loss = Tensor::empty({});
  backend().reduce({.x = losses.data(), .out = loss.data(), .length = losses.count(), .scale = scale});
  return loss;
}

}  // namespace

Tensor fused_cross_entropy(const Tensor& scores, const Tensor& labels,
                           std::optional<GlobalCount> global_count) {
  check_targets("cross_entropy", scores, labels);
  check_indices("cross_entropy", "label", labels, scores.size(1));
  const Tensor logits = contiguous(scores), targets = contiguous(labels);
  const float scale = one_over("cross_entropy", global_count, logits.size(0));

  const Span span("cross_entropy");
  const Tensor losses = Tensor::empty(targets.shape());
  const Tensor dlogits = gradient_for(logits);
  backend().cross_entropy({logits.size(0), logits.size(1), logits.data(), targets.data<int32_t>(),
                           losses.data(), dlogits.data(), scale});
  Tensor loss = total_of(losses, scale);
  record("cross_entropy", loss, {logits, targets},
         [=](const Tensor& dloss) { add_scaled(logits, dlogits, dloss); });
  if (global_count) mark_as_part(loss);
  return loss;
}

Tensor linear_cross_entropy(const Tensor& input, const Tensor& matrix, const Tensor& labels,
                            std::optional<GlobalCount> global_count) {
  const char* op = "linear_cross_entropy";
  const Tensor x = contiguous(input), weight = contiguous(matrix), targets = contiguous(labels);
  check_targets(op, x, targets);
  if (weight.shape().rank() != 2 || weight.size(0) == 0 || weight.size(1) != x.size(1)) {
    fail("{}: input {} does not fit weight {}", op, x.shape().str(), weight.shape().str());
  }
  const int64_t rows = x.size(0), width = x.size(1), classes = weight.size(0);
  check_indices(op, "label", targets, classes);
  const float scale = one_over(op, global_count, rows);
  // At least one slice, so that an empty rank writes a gradient of zeros.
  const int64_t slices =
      std::clamp<int64_t>(rows * classes / kLogitsPerSlice + 1, 1, std::max<int64_t>(rows, 1));

  const Span span(op);
  const Tensor logits = Tensor::empty({(rows + slices - 1) / slices, classes});
  const Tensor losses = Tensor::empty({rows});
  const Tensor dx = gradient_for(x), dweight = gradient_for(weight);
  float* dlogits = needs_backward({x, weight}) ? logits.data() : nullptr;
  for (int64_t slice = 0; slice < slices; ++slice) {
    const int64_t first = rows * slice / slices;
    const int64_t count = rows * (slice + 1) / slices - first;
    const float* x_slice = x.data() + first * width;
    backend().gemm({.m = count,
                    .n = classes,
                    .k = width,
                    .a = x_slice,
                    .b = weight.data(),
                    .transpose_b = true,
                    .c = logits.data()});
    backend().cross_entropy({count, classes, logits.data(), targets.data<int32_t>() + first,
                             losses.data() + first, dlogits, scale});
    if (dx.defined()) {
      backend().gemm({.m = count,
                      .n = width,
                      .k = classes,
                      .a = dlogits,
                      .b = weight.data(),
                      .c = dx.data() + first * width});
    }
    if (dweight.defined()) {
      backend().gemm({.m = classes,
                      .n = width,
                      .k = count,
                      .a = dlogits,
                      .transpose_a = true,
                      .b = x_slice,
                      .c = dweight.data(),
                      .addend = slice > 0 ? dweight.data() : nullptr});
    }
  }

  Tensor loss = total_of(losses, scale);
  record(op, loss, {x, weight, targets}, [=](const Tensor& dloss) {
    add_scaled(x, dx, dloss);
    add_scaled(weight, dweight, dloss);
  });
  if (global_count) mark_as_part(loss);
  return loss;
}

Tensor count_hits(const Tensor& logits, const Tensor& targets) {
  check_targets("count_hits", logits, targets);
  const Span span("count_hits");
  Tensor hits = Tensor::empty({2});
  backend().count_hits(contiguous(logits).data(), contiguous(targets).data<int32_t>(), logits.size(0),
                       logits.size(1), hits.data());
  return hits;
}

}  // namespace ringlet
