// Kernels in which each output depends on the inputs at the same place.
//
// Memory sets their speed and all threads branch alike, so choosing the operation at run time costs nothing.
#include <ringlet/cuda/kernels/dropout.cuh>
#include <ringlet/cuda/kernels/kernels.hpp>
#include <ringlet/cuda/kernels/spread.cuh>

namespace ringlet::RINGLET_GPU {
namespace {

template <int Width, class Function, class... Packs>
__device__ __forceinline__ Pack<Width> apply_to_packs(Function function, const Packs&... packs) {
  Pack<Width> result;
#pragma unroll
  for (int i = 0; i < Width; ++i) result[i] = function(packs[i]...);
  return result;
}

// out[i] = function(inputs[i]...)
template <class Function, class... Inputs>
__device__ __forceinline__ void map_elements(Function function, int64_t count, float* out, Inputs... inputs) {
  for_each_pack(count, aligned_to_16(out, inputs...), [&](auto at) {
    at.store(out, apply_to_packs<decltype(at)::kWidth>(function, at.load(inputs)...));
  });
}

__global__ void fill_kernel(float* out, int64_t count, float value) {
  map_elements([=] { return value; }, count, out);
}

__global__ void arithmetic_kernel(Arithmetic op, const float* a, const float* b, float* out, int64_t count) {
  const auto combine = [=](float left, float right) {
    if (op == Arithmetic::add) return left + right;
    if (op == Arithmetic::subtract) return left - right;
    return op == Arithmetic::multiply ? left * right : left / right;
  };
  map_elements(combine, count, out, a, b);
}

__global__ void affine_kernel(const float* x, float scale, float shift, float* out, int64_t count) {
  map_elements([=](float value) { return value * scale + shift; }, count, out, x);
}

__global__ void scale_by_kernel(const float* x, const float* factor, float scale, float* out, int64_t count) {
  const float product = *factor * scale;
  if (x == nullptr) {
    map_elements([=] { return product; }, count, out);
  } else {
    map_elements([=](float value) { return value * product; }, count, out, x);
  }
}

__global__ void activate_kernel(Activation activation, const float* x, float* y, int64_t count) {
  const auto function = [=](float value) {
    return activation == Activation::gelu ? value * normal_cdf(value) : activated(activation, value);
  };
  map_elements(function, count, y, x);
}

__global__ void activate_backward_kernel(Activation activation, const float* saved, const float* dy,
                                         float* dx, int64_t count) {
  const auto gradient = [=](float value, float incoming) {
    return activation_gradient(activation, value, incoming);
  };
  map_elements(gradient, count, dx, saved, dy);
}

// Memory runs channels-last, but the mask is drawn in the logical order, so the layout does not change it.
template <int Width>
__global__ void dropout_kernel(DropoutMask mask, const float* x, const float* residual, float* y,
                               int64_t count, int64_t pixels, int64_t channels) {
  for (int64_t at = grid_thread() * Width; at < count; at += grid_threads() * Width) {
    const int64_t channel = at % channels;
    const int64_t pixel = at / channels % pixels;
    const uint32_t key = dropout_key(mask, at / channels / pixels);
    const Pack<Width> values = load_pack<Width>(x + at);
    Pack<Width> result = load_optional<Width>(residual, at);
    for (int i = 0; i < Width; ++i) {
      result[i] += values[i] * dropout_factor(mask, key, (channel + i) * pixels + pixel);
    }
    store_pack(y + at, result);
  }
}

}  // namespace

void fill(const Context& context, float* out, int64_t count, float value) {
  launch_packs(context, count, fill_kernel, out, count, value);
}

void arithmetic(const Context& context, Arithmetic op, const float* a, const float* b, float* out,
                int64_t count) {
  launch_packs(context, count, arithmetic_kernel, op, a, b, out, count);
}

void affine(const Context& context, const float* x, float scale, float shift, float* out, int64_t count) {
  launch_packs(context, count, affine_kernel, x, scale, shift, out, count);
}

void scale_by(const Context& context, const float* x, const float* factor, float scale, float* out,
              int64_t count) {
  launch_packs(context, count, scale_by_kernel, x, factor, scale, out, count);
}

void activate(const Context& context, Activation activation, const float* x, float* y, int64_t count) {
  launch_packs(context, count, activate_kernel, activation, x, y, count);
}

void activate_backward(const Context& context, Activation activation, const float* saved, const float* dy,
                       float* dx, int64_t count) {
  launch_packs(context, count, activate_backward_kernel, activation, saved, dy, dx, count);
}

void dropout(const Context& context, const DropoutMask& mask, const float* x, const float* residual, float* y,
             int64_t rows, int64_t pixels, int64_t channels) {
  const int64_t count = rows * pixels * channels;
  const bool wide = packs_of_four(channels, x, residual, y);
  launch_threads(context, wide ? count / 4 : count, wide ? dropout_kernel<4> : dropout_kernel<1>, mask, x,
                 residual, y, count, pixels, channels);
}

}  // namespace ringlet::RINGLET_GPU
