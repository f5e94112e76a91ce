// Kernels whose every output depends on the inputs at the same place.
#define HWY_TARGET_INCLUDE "ringlet/cpu/kernels/elementwise.cpp"
#include <hwy/foreach_target.h>

#include <ringlet/cpu/kernels/kernels.hpp>
#include <ringlet/cpu/kernels/lanes-inl.hpp>
#include <ringlet/cpu/kernels/loops-inl.hpp>

HWY_BEFORE_NAMESPACE();
namespace ringlet::cpu::HWY_NAMESPACE {
namespace {

// An exponential or a hash takes about as long as moving this many floats.
constexpr int kDearWork = 6;

void fill(const Context& context, float* out, int64_t count, float value) {
  parallel_vectors(context, count, 1, [=](int64_t i, auto lanes) { lanes.store(splat(value), out + i); });
}

HWY_INLINE Vec combine(Arithmetic op, Vec a, Vec b) {
  if (op == Arithmetic::add) return a + b;
  if (op == Arithmetic::subtract) return a - b;
  return op == Arithmetic::multiply ? a * b : a / b;
}

void arithmetic(const Context& context, Arithmetic op, const float* a, const float* b, float* out,
                int64_t count) {
  parallel_vectors(context, count, 3, [=](int64_t i, auto lanes) {
    lanes.store(combine(op, lanes.load(a + i), lanes.load(b + i)), out + i);
  });
}

void affine(const Context& context, const float* x, float scale, float shift, float* out, int64_t count) {
  parallel_vectors(context, count, 2, [=](int64_t i, auto lanes) {
    lanes.store(hn::MulAdd(lanes.load(x + i), splat(scale), splat(shift)), out + i);
  });
}

void scale_by(const Context& context, const float* x, const float* factor, float scale, float* out,
              int64_t count) {
  if (count == 0) return;
  if (x == nullptr) return fill(context, out, count, *factor * scale);
  affine(context, x, *factor * scale, -0.0F, out,
         count);  // adding -0 changes nothing, not even a zero's sign
}

HWY_INLINE Vec bell(Vec x) { return exp(x * x * splat(-0.5F)); }

// The standard normal distribution's Φ(x). Its tail is bell(x) · t · P(t), with t = 1 / (1 + 0.35 |x|) and a
// polynomial P fitted for a relative error of 3e-8.
HWY_INLINE Vec normal_cdf(Vec x) {
  const Vec t = splat(1) / hn::MulAdd(hn::Abs(x), splat(0.35F), splat(1));
  Vec series = splat(-0.0291459914F);
  for (const float coefficient : {0.143971756F, -0.25571382F, 0.159172997F, -0.0231085457F, 0.10550724F,
                                  0.119833119F, 0.139861822F, 0.139621407F}) {
    series = hn::MulAdd(series, t, splat(coefficient));
  }
  const Vec tail = bell(x) * t * series;
  return hn::IfThenElse(x < zeros(), tail, splat(1) - tail);
}

void activate(const Context& context, Activation activation, const float* x, float* y, int64_t count) {
  parallel_vectors(
      context, count, activation == Activation::relu ? 2 : kDearWork, [=](int64_t i, auto lanes) {
        const Vec value = lanes.load(x + i);
        lanes.store(activation == Activation::gelu ? value * normal_cdf(value) : activated(activation, value),
                    y + i);
      });
}

// gelu(x) = x · Φ(x), and Φ's own slope is bell(x) / √(2π).
HWY_INLINE Vec gelu_slope(Vec x) { return hn::MulAdd(x * splat(0.3989422804F), bell(x), normal_cdf(x)); }

// With gelu_tanh(x) = x · s and s = sigmoid(v(x)), the slope is s + x · s · (1 - s) · v'(x).
// Of s and 1 - s, the smaller comes from the exponential itself: a subtraction would lose its digits.
HWY_INLINE Vec gelu_tanh_slope(Vec x) {
  const Vec inner = x * hn::MulAdd(x * x, splat(kGeluCubic), splat(kGeluLinear));
  const Vec inner_slope = hn::MulAdd(x * x, splat(3 * kGeluCubic), splat(kGeluLinear));
  const Vec odds = exp(hn::Neg(hn::Abs(inner)));
  const Vec larger = splat(1) / (splat(1) + odds), smaller = odds * larger;
  return hn::MulAdd(x * smaller * larger, inner_slope, hn::IfThenElse(inner < zeros(), smaller, larger));
}

HWY_INLINE Vec input_gradient(Activation activation, Vec saved, Vec dy) {
  if (activation == Activation::relu) return hn::IfThenElseZero(saved > zeros(), dy);
  if (activation == Activation::gelu) return dy * gelu_slope(saved);
  if (activation == Activation::gelu_tanh) return dy * gelu_tanh_slope(saved);
  return activation == Activation::sigmoid ? dy * (splat(1) - saved) * saved : dy;
}

void activate_backward(const Context& context, Activation activation, const float* saved, const float* dy,
                       float* dx, int64_t count) {
  const bool is_dear = activation == Activation::gelu || activation == Activation::gelu_tanh;
  parallel_vectors(context, count, is_dear ? kDearWork : 3, [=](int64_t i, auto lanes) {
    lanes.store(input_gradient(activation, lanes.load(saved + i), lanes.load(dy + i)), dx + i);
  });
}

void dropout(const Context& context, const DropoutMask& shared_mask, const float* x, const float* residual,
             float* y, int64_t rows, int64_t pixels, int64_t channels) {
  if (shared_mask.keys == nullptr) {
    const int64_t count = rows * pixels * channels;
    if (residual == nullptr) return affine(context, x, 1, -0.0F, y, count);
    return arithmetic(context, Arithmetic::add, x, residual, y, count);
  }
  if (channels == 1) std::swap(pixels, channels);  // the same order, in longer runs

  parallel_for(context, rows * pixels, channels * kDearWork, [=](int64_t begin, int64_t end) {
    const DropoutMask mask = shared_mask;
    const uint32_t per_channel = static_cast<uint32_t>(pixels) * kGoldenRatio;
    const WordVec first_channels = hn::Mul(hn::Iota(kWords, 0), hn::Set(kWords, per_channel));
    for (int64_t run = begin; run < end; ++run) {
      const WordVec key = hn::Set(kWords, mask.key_of(run / pixels));
      WordVec spread =
          first_channels + hn::Set(kWords, static_cast<uint32_t>(run % pixels + 1) * kGoldenRatio);
      for_each_vector(run * channels, (run + 1) * channels, [&](int64_t i, auto lanes) {
        const Vec dropped = lanes.load(x + i) * dropout_factors(mask, key, spread);
        lanes.store(residual != nullptr ? dropped + lanes.load(residual + i) : dropped, y + i);
        spread += hn::Set(kWords, per_channel * kLanes);
      });
    }
  });
}

}  // namespace
}  // namespace ringlet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ringlet::cpu::kernels {
RINGLET_EXPORT_KERNEL(fill);
RINGLET_EXPORT_KERNEL(arithmetic);
RINGLET_EXPORT_KERNEL(affine);
RINGLET_EXPORT_KERNEL(scale_by);
RINGLET_EXPORT_KERNEL(activate);
RINGLET_EXPORT_KERNEL(activate_backward);
RINGLET_EXPORT_KERNEL(dropout);
}  // namespace ringlet::cpu::kernels
#endif
