// Depthwise convolution. Each channel has its own filter, so vectors run along the channels.
//
// There are only 9 multiply-adds for each value that is read, so memory sets the pace. Several pixels share
// each load of a weight, and each band of the images is finished while it is in the cache.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ringlet/cpu/products/conv_depthwise.cpp"
#include <hwy/foreach_target.h>

#include <ringlet/core/scratch.hpp>
#include <ringlet/cpu/products/conv_passes.hpp>
#include <ringlet/cpu/products/pack.hpp>
#include <ringlet/cpu/products/tile.hpp>
#include <ringlet/cpu/simd-inl.hpp>

HWY_BEFORE_NAMESPACE();
namespace ringlet::cpu::HWY_NAMESPACE {
namespace {

// Calls body.run<Count>(first pixel) on groups that cover the pixels.
template <class Body>
HWY_INLINE void for_each_group(const Pixels& pixels, const Body& body) {
  int pixel = 0;
  for (; pixel + kTileRows <= pixels.count; pixel += kTileRows) body.template run<kTileRows>(pixel);
  for (; pixel + 2 <= pixels.count; pixel += 2) body.template run<2>(pixel);
  if (pixel < pixels.count) body.template run<1>(pixel);
}

// A step's `a` is its tap's offset in the source, and its `b` that in weights of [taps, channels].
struct FilterPixels {
  const Filtering& args;
  const std::vector<Step>& steps;
  const Pixels& pixels;
  int64_t channels;

  template <int Count>
  HWY_INLINE void run(int first) const {
    const float* sources[Count];
#pragma GCC unroll 6
    for (int i = 0; i < Count; ++i) sources[i] = args.source + pixels.sources[first + i];
    for_each_vector(0, channels, [&](int64_t channel, auto lanes) HWY_ATTR {
      const Vec bias = args.bias == nullptr ? zeros() : lanes.load(args.bias + channel);
      Vec sums[Count];
#pragma GCC unroll 6
      for (int i = 0; i < Count; ++i) sums[i] = bias;
      for (const Step& step : steps) {
        const Vec weight = lanes.load(args.weight + step.b + channel);
        const int64_t at = step.a + channel;
#pragma GCC unroll 6
        for (int i = 0; i < Count; ++i) sums[i] = hn::MulAdd(lanes.load(sources[i] + at), weight, sums[i]);
      }
      float* target = args.target + channel;
      const bool rectifies = args.relu;
#pragma GCC unroll 6
      for (int i = 0; i < Count; ++i)
        lanes.store(rectifies ? relu(sums[i]) : sums[i], target + pixels.targets[first + i]);
    });
  }
};

struct CorrelatePixels {
  const float* x;
  const float* dy;
  float* sums;
  const std::vector<Step>& steps;
  const Pixels& pixels;
  int64_t channels;

  template <int Count>
  HWY_INLINE void run(int first) const {
    const float* sources[Count];
#pragma GCC unroll 6
    for (int i = 0; i < Count; ++i) sources[i] = x + pixels.sources[first + i];
    for_each_vector(0, channels, [&](int64_t channel, auto lanes) HWY_ATTR {
      Vec gradients[Count];
#pragma GCC unroll 6
      for (int i = 0; i < Count; ++i) gradients[i] = lanes.load(dy + pixels.targets[first + i] + channel);
      float* const channel_sums = sums + channel;
      for (const Step& step : steps) {
        const int64_t at = step.a + channel;
        Vec sum = lanes.load(sources[0] + at) * gradients[0];
#pragma GCC unroll 6
        for (int i = 1; i < Count; ++i) sum = hn::MulAdd(lanes.load(sources[i] + at), gradients[i], sum);
        store(load(channel_sums + step.b) + sum, channel_sums + step.b);
      }
    });
  }
};

}  // namespace

void filter_pixels(const Filtering& args, const std::vector<Step>& steps, const Pixels& pixels,
                   int64_t channels) {
  for_each_group(pixels, FilterPixels{args, steps, pixels, channels});
}

void correlate_pixels(const float* x, const float* dy, float* sums, const std::vector<Step>& steps,
                      const Pixels& pixels, int64_t channels) {
  for_each_group(pixels, CorrelatePixels{x, dy, sums, steps, pixels, channels});
}

}  // namespace ringlet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ringlet::cpu {
namespace {

HWY_EXPORT(filter_pixels);
HWY_EXPORT(correlate_pixels);

std::vector<std::vector<Step>> list_steps(const Sweep& sweep, int64_t padded_channels) {
  std::vector<std::vector<Step>> by_region;
  for (const Region& region : sweep.regions()) {
    std::vector<Step>& steps = by_region.emplace_back();
    for (const Tap& tap : region.taps)
      steps.push_back({tap.source * sweep.source_channels(), tap.index * padded_channels});
  }
  return by_region;
}

}  // namespace

void filter_depthwise(const Context& context, const ConvShape& shape, const Filtering& args) {
  const Sweep sweep = args.backward ? Sweep::backward(shape) : Sweep::forward(shape);
  const int64_t taps = shape.kernel_h * shape.kernel_w, channels = shape.groups,
                padded = round_up(channels, 16);
  const auto steps = list_steps(sweep, padded);
  const Scratch<> by_tap(context.memory, taps * padded);
  transpose_block(args.weight, taps, channels, taps, by_tap.data(), padded);
  Filtering transposed = args;
  transposed.weight = by_tap.data();

  parallel_for(context, sweep.lines(), 2 * shape.in_w * channels, [&](int64_t begin, int64_t end) {
    sweep.for_each({begin, end}, sweep.lines_in(96 * 1024), [&](size_t region, const Pixels& pixels) {
      HWY_DYNAMIC_DISPATCH(filter_pixels)(transposed, steps[region], pixels, channels);
    });
  });
}

void depthwise_weight_gradient(const Context& context, const ConvShape& shape, const float* x,
                               const float* dy, float* dweight) {
  const Sweep sweep = Sweep::forward(shape);
  const int64_t taps = shape.kernel_h * shape.kernel_w, channels = shape.groups,
                padded = round_up(channels, 16);
  const auto steps = list_steps(sweep, padded);
  const int parts = threads_for(context, sweep.lines(), 2 * shape.in_w * channels);
  const int64_t floats = taps * padded, band_lines = sweep.lines_in(96 * 1024);
  const Scratch<> scratch(context.memory, 2 * parts * floats);
  const auto total_of = [&](int part) { return scratch.data() + 2 * part * floats; };

  parallel_parts(parts, [&](int part) {
    const Range lines = share(sweep.lines(), part, parts);
    float* total = total_of(part);
    float* band_sums = total + floats;
    std::fill_n(total, floats, 0.0F);
    // Each band is summed apart, which limits rounding.
    for (int64_t line = lines.begin; line < lines.end; line += band_lines) {
      std::fill_n(band_sums, floats, 0.0F);
      sweep.for_each({line, std::min(line + band_lines, lines.end)}, band_lines,
                     [&](size_t region, const Pixels& pixels) {
                       HWY_DYNAMIC_DISPATCH(correlate_pixels)(x, dy, band_sums, steps[region], pixels,
                                                              channels);
                     });
      activate_and_add(total, floats, Activation::none, band_sums);
    }
  });
  for (int part = 1; part < parts; ++part)
    activate_and_add(total_of(0), floats, Activation::none, total_of(part));
  transpose_block(total_of(0), padded, taps, channels, dweight, taps);
}

}  // namespace ringlet::cpu
#endif
