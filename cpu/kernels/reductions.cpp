// Sums of a whole buffer, and the column sums that give a bias its gradient.
#define HWY_TARGET_INCLUDE "ringlet/cpu/kernels/reductions.cpp"
#include <hwy/foreach_target.h>

#include <numeric>
#include <vector>

#include <ringlet/cpu/kernels/kernels.hpp>
#include <ringlet/cpu/kernels/loops-inl.hpp>

HWY_BEFORE_NAMESPACE();
namespace ringlet::cpu::HWY_NAMESPACE {
namespace {

// The threads' sums are added in a fixed order, so the result repeats.
template <class Term>
double parallel_sum(const Context& context, int64_t count, const Term& term) {
  const int parts = threads_for(context, count, 1);
  double alone = 0;
  std::vector<double> several(parts > 1 ? parts : 0);
  parallel_parts(parts, [&](int part) {
    const Range mine = share(count, part, parts);
    (parts > 1 ? several[part] : alone) = sum_vectors(mine.begin, mine.end, term);
  });
  return std::accumulate(several.begin(), several.end(), alone);
}

void sum(const Context& context, const float* x, int64_t count, float scale, float* out) {
  const double total = parallel_sum(context, count, [=](int64_t i, auto lanes) { return lanes.load(x + i); });
  *out = static_cast<float>(total * scale);
}

void sum_of_squares(const Context& context, const float* x, int64_t count, float scale, float* out) {
  const double total = parallel_sum(context, count, [=](int64_t i, auto lanes) {
    const Vec value = lanes.load(x + i);
    return value * value;
  });
  *out = static_cast<float>(total * scale);
}

void bias_backward(const Context& context, const float* dy, const float* relu_output, float* dz, float* dbias,
                   int64_t rows, int64_t columns) {
  if (dbias == nullptr) {
    if (relu_output == nullptr) return;
    return kernels::activate_backward(context, Activation::relu, relu_output, dy, dz, rows * columns);
  }
  const auto terms = [=](int64_t row, int64_t column, auto lanes, Vec* sums) {
    const int64_t i = row * columns + column;
    Vec gradient = lanes.load(dy + i);
    if (relu_output != nullptr) {
      gradient = hn::IfThenElseZero(lanes.load(relu_output + i) > zeros(), gradient);
      lanes.store(gradient, dz + i);
    }
    sums[0] += gradient;
  };
  sum_columns<1>(context, rows, columns, relu_output != nullptr ? 3 : 1, terms,
                 [=](int64_t column, auto totals) { dbias[column] = static_cast<float>(totals[0]); });
}

}  // namespace
}  // namespace ringlet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ringlet::cpu::kernels {
RINGLET_EXPORT_KERNEL(sum);
RINGLET_EXPORT_KERNEL(sum_of_squares);
RINGLET_EXPORT_KERNEL(bias_backward);
}  // namespace ringlet::cpu::kernels
#endif
