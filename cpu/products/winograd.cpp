// Each transform applies one small matrix to the columns of a square, and then to its rows.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ringlet/cpu/products/winograd.cpp"
#include <hwy/foreach_target.h>

#include <ringlet/cpu/dispatch.hpp>
#include <ringlet/cpu/products/winograd.hpp>
#include <ringlet/cpu/simd-inl.hpp>

HWY_BEFORE_NAMESPACE();
namespace ringlet::cpu::HWY_NAMESPACE {
namespace {

HWY_INLINE void times_g(const Vec (&g)[3], Vec (&u)[4]) {
  const Vec ends = g[0] + g[2];
  u[0] = g[0];
  u[1] = (ends + g[1]) * splat(0.5F);
  u[2] = (ends - g[1]) * splat(0.5F);
  u[3] = g[2];
}

HWY_INLINE void times_g_transposed(const Vec (&u)[4], Vec (&g)[3]) {
  const Vec mean = (u[1] + u[2]) * splat(0.5F);
  g[0] = u[0] + mean;
  g[1] = (u[1] - u[2]) * splat(0.5F);
  g[2] = u[3] + mean;
}

HWY_INLINE void times_b_transposed(const Vec (&x)[4], Vec (&v)[4]) {
  v[0] = x[0] - x[2];
  v[1] = x[1] + x[2];
  v[2] = x[2] - x[1];
  v[3] = x[3] - x[1];
}

HWY_INLINE void times_a(const Vec (&y)[2], Vec (&m)[4]) {
  m[0] = y[0];
  m[1] = y[0] + y[1];
  m[2] = y[0] - y[1];
  m[3] = y[1];
}

HWY_INLINE void times_a_transposed(const Vec (&m)[4], Vec (&y)[2]) {
  y[0] = m[0] + m[1] + m[2];
  y[1] = m[1] - m[2] + m[3];
}

template <int In, int Out, void (&Times)(const Vec (&)[In], Vec (&)[Out]), bool Rectify = false>
void transform(const Cells<const float>& from, const Cells<float>& to, int64_t channels) {
  for_each_vector(0, channels, [&](int64_t channel, auto lanes) HWY_ATTR {
    Vec halfway[Out][In];
#pragma GCC unroll 4
    for (int j = 0; j < In; ++j) {
      Vec column[In];
      Vec result[Out];
#pragma GCC unroll 4
      for (int i = 0; i < In; ++i) column[i] = lanes.load(from[i * In + j] + channel);
      Times(column, result);
#pragma GCC unroll 4
      for (int i = 0; i < Out; ++i) halfway[i][j] = result[i];
    }
#pragma GCC unroll 4
    for (int i = 0; i < Out; ++i) {
      Vec row[Out];
      Times(halfway[i], row);
#pragma GCC unroll 4
      for (int j = 0; j < Out; ++j) lanes.store(Rectify ? relu(row[j]) : row[j], to[i * Out + j] + channel);
    }
  });
}

}  // namespace

TransformKernel transform_kernel(Transform which) {
  if (which == Transform::filter) return transform<3, 4, times_g>;
  if (which == Transform::input) return transform<4, 4, times_b_transposed>;
  if (which == Transform::output) return transform<4, 2, times_a_transposed>;
  if (which == Transform::rectified_output) return transform<4, 2, times_a_transposed, true>;
  if (which == Transform::output_gradient) return transform<2, 4, times_a>;
  return transform<4, 3, times_g_transposed>;
}

}  // namespace ringlet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ringlet::cpu {

TransformKernel transform_kernel(Transform transform) {
  return RINGLET_DISPATCH(transform_kernel)(transform);
}

}  // namespace ringlet::cpu
#endif
