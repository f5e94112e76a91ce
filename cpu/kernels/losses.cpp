// Cross-entropy with its gradient, and counting correct answers.
#define HWY_TARGET_INCLUDE "ringlet/cpu/kernels/losses.cpp"
#include <hwy/foreach_target.h>

#include <atomic>
#include <cmath>
#include <limits>

#include <ringlet/cpu/kernels/kernels.hpp>
#include <ringlet/cpu/kernels/loops-inl.hpp>

HWY_BEFORE_NAMESPACE();
namespace ringlet::cpu::HWY_NAMESPACE {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

// It may pass over a NaN, which the sum of exponentials then finds.
template <class T>
HWY_INLINE float largest(const T* x, int64_t count) {
  Vec best = splat(-kInfinity);
  for_each_vector(
      0, count, [&](int64_t i, auto lanes) { best = lanes.select(hn::Max(best, lanes.load(x + i)), best); });
  return max_of_lanes(best);
}

// A row of up to kLineFloats logits stays in registers. Reading back a masked store would stall the core.
template <class T>
HWY_INLINE float short_row_loss(const T* logits, int64_t classes, int32_t target, float scale, T* gradient) {
  constexpr int kVectors = kLineFloats / kLanes;
  const auto lanes_of = [&](int i) HWY_ATTR {
    return Partial(std::clamp<int64_t>(classes - i * kLanes, 0, kLanes));
  };
  const float shift = largest(logits, classes);
  const float shifted_target = logits[target] - shift;  // the gradient may replace the logits
  Vec weights[kVectors], sums = zeros();
#pragma GCC unroll 4
  for (int i = 0; i < kVectors; ++i) {
    const Partial lanes = lanes_of(i);
    weights[i] = lanes.select(exp(lanes.load(logits + i * kLanes) - splat(shift)), zeros());
    sums += weights[i];
  }
  const float sum = sum_of_lanes(sums);
  if (gradient != nullptr) {
#pragma GCC unroll 4
    for (int i = 0; i < kVectors; ++i) {
      const Mask is_target = hn::Iota(kFloats, 0) == splat(static_cast<float>(target - i * kLanes));
      const Vec at_target = (weights[i] / splat(sum) - splat(1)) * splat(scale);
      lanes_of(i).store(hn::IfThenElse(is_target, at_target, weights[i] * splat(scale / sum)),
                        gradient + i * kLanes);
    }
  }
  return std::log(sum) - shifted_target;
}

// Three passes, of which only the first goes to memory: even 50,257 logits fit in the L2 cache. The
// exponentials wait in the gradient's place for their sum, unless that would round them.
template <class T>
HWY_INLINE float row_loss(const T* logits, int64_t classes, int32_t target, float scale, T* gradient) {
  if (target < 0 || target >= classes) {
    if (gradient != nullptr) std::fill_n(gradient, classes, T(kNan));
    return kNan;
  }
  if (classes <= kLineFloats) return short_row_loss(logits, classes, target, scale, gradient);
  constexpr bool kWaits = std::is_same_v<T, float>;
  const float shift = largest(logits, classes);
  const float shifted_target = logits[target] - shift;
  const auto weight_at = [=](int64_t i, auto lanes) { return exp(lanes.load(logits + i) - splat(shift)); };
  const auto sum = static_cast<float>(sum_vectors(0, classes, [=](int64_t i, auto lanes) {
    const Vec weight = weight_at(i, lanes);
    if (kWaits && gradient != nullptr) lanes.store(weight, gradient + i);
    return weight;
  }));
  if (gradient != nullptr) {
    const float at_target = (hn::GetLane(exp(splat(shifted_target))) / sum - 1) * scale;
    const Vec factor = splat(scale / sum);
    for_each_vector(0, classes, [=](int64_t i, auto lanes) {
      lanes.store((kWaits ? lanes.load(gradient + i) : weight_at(i, lanes)) * factor, gradient + i);
    });
    gradient[target] = T(at_target);
  }
  return std::log(sum) - shifted_target;
}

template <class T>
void cross_entropy_as(const Context& context, const CrossEntropy& args) {
  parallel_for(context, args.rows, 6 * (args.classes + kLanes), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      args.losses[row] =
          row_loss(args.logits.from(row * args.pitch()).as<T>(), args.classes, args.targets[row], args.scale,
                   args.gradient.from(row * args.pitch()).as<T>());
    }
  });
}

void cross_entropy(const Context& context, const CrossEntropy& args) {
  with_type(args.logits.dtype, [&]<class T>() { cross_entropy_as<T>(context, args); });
}

// How many classes come before the target. A miss counts as coming last of all.
template <class T>
HWY_INLINE int64_t place_of(int32_t target, const T* logits, int64_t classes) {
  constexpr int64_t kMiss = std::numeric_limits<int64_t>::max();
  if (target < 0 || target >= classes) return kMiss;
  const Vec mark = splat(logits[target]);
  int64_t ahead = 0;
  bool has_nan = false;
  for_each_vector(0, classes, [&](int64_t i, auto lanes) {
    const Vec value = lanes.select(lanes.load(logits + i), splat(-kInfinity));
    const Mask is_lower_class = hn::FirstN(kFloats, std::clamp<int64_t>(target - i, 0, kLanes));
    ahead += hn::CountTrue(kFloats, hn::Or(value > mark, hn::And(value == mark, is_lower_class)));
    has_nan |= !hn::AllFalse(kFloats, hn::IsNaN(value));
  });
  return has_nan ? kMiss : ahead;
}

template <class T>
void count_hits_as(const Context& context, const T* logits, const int32_t* targets, int64_t rows,
                   int64_t classes, float* hits) {
  std::atomic<int64_t> top1 = 0;
  std::atomic<int64_t> top5 = 0;
  parallel_for(context, rows, classes + kLanes, [&](int64_t begin, int64_t end) {
    int64_t first = 0;
    int64_t among_five = 0;
    for (int64_t row = begin; row < end; ++row) {
      const int64_t place = place_of(targets[row], logits + row * classes, classes);
      first += place == 0 ? 1 : 0;
      among_five += place < 5 ? 1 : 0;
    }
    top1 += first;
    top5 += among_five;
  });
  hits[0] = static_cast<float>(top1);
  hits[1] = static_cast<float>(top5);
}

void count_hits(const Context& context, ConstReals logits, const int32_t* targets, int64_t rows,
                int64_t classes, float* hits) {
  with_type(logits.dtype,
            [&]<class T>() { count_hits_as<T>(context, logits.as<T>(), targets, rows, classes, hits); });
}

}  // namespace
}  // namespace ringlet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ringlet::cpu::kernels {
RINGLET_EXPORT_KERNEL(cross_entropy);
RINGLET_EXPORT_KERNEL(count_hits);
}  // namespace ringlet::cpu::kernels
#endif
