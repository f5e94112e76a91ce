// Depthwise convolution. Each channel has its own filter, so vectors run along the channels.
//
// There are only 9 multiply-adds for each value that is read, so memory sets the pace. Several pixels share
// each load of a weight, and each band of the images is finished while it is in the cache.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ringlet/cpu/products/conv_depthwise.cpp"
#include <hwy/foreach_target.h>

#include <span>

#include <ringlet/core/scratch.hpp>
#include <ringlet/cpu/dispatch.hpp>
#include <ringlet/cpu/products/conv_passes.hpp>
#include <ringlet/cpu/products/pack.hpp>
#include <ringlet/cpu/products/tile.hpp>
#include <ringlet/cpu/simd-inl.hpp>

HWY_BEFORE_NAMESPACE();
namespace ringlet::cpu::HWY_NAMESPACE {
namespace {

// Pixels lie a power of two apart more often than not, and then evict each other from the first-level cache.
// So a cache line is used up in one go, which takes this many vectors.
constexpr int kLineVectors = kLanes == 8 ? 2 : 1;

// Some pixels of one region. A step's `a` is its tap's offset in the source, and its `b` that in weights of
// [taps, channels].
struct Patches {
  const Pixels& pixels;
  std::span<const Step> steps;
  int64_t channels;
  Lookahead& lookahead;
};

// Calls body.run<Count, Vectors>(first pixel, first channel, lanes) on patches that cover some pixels.
template <int Count, class Body>
HWY_INLINE void for_each_patch(int pixel, const Patches& patches, const Body& body) {
  constexpr int64_t kWidth = int64_t{kLineVectors} * kLanes;
  int64_t channel = 0;
  for (; channel + kWidth <= patches.channels; channel += kWidth) {
    patches.lookahead.round();
    body.template run<Count, kLineVectors>(pixel, channel, Whole{});
  }
  for_each_vector(channel, patches.channels, [&](int64_t rest, auto lanes) HWY_ATTR {
    body.template run<Count, 1>(pixel, rest, lanes);
  });
}

template <class Body>
HWY_INLINE void for_each_patch(const Patches& patches, const Body& body) {
  const int count = patches.pixels.count;
  int pixel = 0;
  for (; pixel + kTileRows <= count; pixel += kTileRows) for_each_patch<kTileRows>(pixel, patches, body);
  for (; pixel + 2 <= count; pixel += 2) for_each_patch<2>(pixel, patches, body);
  if (pixel < count) for_each_patch<1>(pixel, patches, body);
}

template <class T>
struct Filter {
  Filtering args;
  std::span<const Step> steps;
  const Pixels& pixels;

  template <int Count, int Vectors, class Lanes>
  HWY_INLINE void run(int first, int64_t channel, Lanes lanes) const {
    Vec sums[Vectors][Count];
#pragma GCC unroll 2
    for (int64_t j = 0; j < Vectors; ++j) {
      const Vec bias = args.bias == nullptr ? zeros() : lanes.load(args.bias + channel + j * kLanes);
#pragma GCC unroll 6
      for (int i = 0; i < Count; ++i) sums[j][i] = bias;
    }
    for (const Step& step : steps) {
#pragma GCC unroll 2
      for (int64_t j = 0; j < Vectors; ++j) {
        const Vec weight = lanes.load(args.weight.as<float>() + step.b + channel + j * kLanes);
        const T* source = args.source.as<T>() + step.a + channel + j * kLanes;
#pragma GCC unroll 6
        for (int i = 0; i < Count; ++i) {
          sums[j][i] = hn::MulAdd(lanes.load(source + pixels.sources[first + i]), weight, sums[j][i]);
        }
      }
    }
#pragma GCC unroll 6
    for (int i = 0; i < Count; ++i) {
      T* target = args.target.as<T>() + pixels.targets[first + i] + channel;
#pragma GCC unroll 2
      for (int64_t j = 0; j < Vectors; ++j) {
        lanes.store(args.relu ? relu(sums[j][i]) : sums[j][i], target + j * kLanes);
      }
    }
  }
};

template <class T>
struct Correlate {
  const T* x;
  const T* dy;
  float* sums;
  std::span<const Step> steps;
  const Pixels& pixels;

  template <int Count, int Vectors, class Lanes>
  HWY_INLINE void run(int first, int64_t channel, Lanes lanes) const {
    int64_t sources[Count];
    Vec gradients[Vectors][Count];
#pragma GCC unroll 6
    for (int i = 0; i < Count; ++i) {
      sources[i] = pixels.sources[first + i];
#pragma GCC unroll 2
      for (int64_t j = 0; j < Vectors; ++j) {
        gradients[j][i] = lanes.load(dy + pixels.targets[first + i] + channel + j * kLanes);
      }
    }
    for (const Step step : steps) {
#pragma GCC unroll 2
      for (int64_t j = 0; j < Vectors; ++j) {
        const int64_t at = channel + j * kLanes;
        Vec sum = zeros();
#pragma GCC unroll 6
        for (int i = 0; i < Count; ++i) {
          sum = hn::MulAdd(lanes.load(x + step.a + at + sources[i]), gradients[j][i], sum);
        }
        store(load(sums + step.b + at) + sum, sums + step.b + at);
      }
    }
  }
};

// What the three passes share: the order of the work, and the layout of the weights.
class Depthwise {
 public:
  Depthwise(const Context& context, const ConvShape& shape, bool backward)
      : sweep_(backward ? Sweep::backward(shape) : Sweep::forward(shape)),
        taps_(int64_t{shape.kernel_h} * shape.kernel_w),
        channels_(shape.groups),
        parts_(threads_for(context, sweep_.lines(), 2 * channels_ * sweep_.line_width())) {
    for (const Region& region : sweep_.regions()) {
      std::vector<Step>& steps = steps_.emplace_back();
      for (const Tap& tap : region.taps) steps.push_back({tap.source * channels_, tap.index * tap_floats()});
    }
  }

  int parts() const { return parts_; }
  int64_t weight_floats() const { return taps_ * tap_floats(); }
  void to_taps(ConstReals weight, float* by_tap) const {
    if (!weight.is_bf16()) return transpose_block(weight, taps_, channels_, taps_, by_tap, tap_floats());
    for (int64_t tap = 0; tap < taps_; ++tap) {
      for (int64_t i = 0; i < channels_; ++i)
        by_tap[tap * tap_floats() + i] = weight.as<Bfloat16>()[i * taps_ + tap];
    }
  }
  void from_taps(const float* by_tap, float* weight) const {
    transpose_block(by_tap, tap_floats(), taps_, channels_, weight, taps_);
  }

  // Calls body(patches) on one thread's share of the pixels.
  template <class Body>
  void for_each(int part, ConstReals source, ConstReals target, const Body& body) const {
    const Range lines = share(sweep_.lines(), part, parts_);
    const int64_t band_lines = sweep_.lines_in(kBlockFloats / 2);
    for (int64_t line = lines.begin; line < lines.end; line += band_lines) {
      const Range band = block_at(line, band_lines, lines);
      Lookahead lookahead = sweep_.look_ahead(block_at(band.end, band_lines, lines), source, target);
      lookahead.spread_over(sweep_.pixels_in(band) / kTileRows * (channels_ / kLineFloats));
      sweep_.for_each(band, [&](size_t region, const Pixels& pixels)
                                HWY_ATTR { body(Patches{pixels, steps_[region], channels_, lookahead}); });
    }
  }

 private:
  int64_t tap_floats() const { return staggered(channels_); }

  Sweep sweep_;
  int64_t taps_, channels_;
  int parts_;
  std::vector<std::vector<Step>> steps_;  // by region
};

}  // namespace

void filter_depthwise(const Context& context, const ConvShape& shape, const Filtering& args) {
  const Depthwise depthwise(context, shape, args.backward);
  const Scratch<> by_tap(context.memory, depthwise.weight_floats());
  depthwise.to_taps(args.weight, by_tap.data());
  Filtering transposed = args;
  transposed.weight = by_tap.data();
  parallel_parts(depthwise.parts(), [&](int part) HWY_ATTR {
    depthwise.for_each(part, args.source, args.target, [&](const Patches& patches) HWY_ATTR {
      with_type(args.source.dtype, [&]<class T>() HWY_ATTR {
        for_each_patch(patches, Filter<T>{transposed, patches.steps, patches.pixels});
      });
    });
  });
}

void depthwise_weight_gradient(const Context& context, const ConvShape& shape, ConstReals x, ConstReals dy,
                               float* dweight) {
  // The sums of this many pixels join the total together, which limits rounding.
  constexpr int64_t kPixelsPerSum = 1024;
  const Depthwise depthwise(context, shape, false);
  const int64_t floats = depthwise.weight_floats();
  const Scratch<> scratch(context.memory, 2 * floats * depthwise.parts());
  const auto total_of = [&](int part) { return scratch.data() + 2 * floats * part; };

  parallel_parts(depthwise.parts(), [&](int part) HWY_ATTR {
    float* total = total_of(part);
    float* recent = total + floats;
    std::fill_n(total, 2 * floats, 0.0F);
    int64_t pixels = 0;
    depthwise.for_each(part, x, dy, [&](const Patches& patches) HWY_ATTR {
      with_type(x.dtype, [&]<class T>() HWY_ATTR {
        for_each_patch(patches, Correlate<T>{x.as<T>(), dy.as<T>(), recent, patches.steps, patches.pixels});
      });
      pixels += patches.pixels.count;
      if (pixels < kPixelsPerSum) return;
      add_to(total, recent, floats);
      std::fill_n(recent, floats, 0.0F);
      pixels = 0;
    });
    add_to(total, recent, floats);
  });
  for (int part = 1; part < depthwise.parts(); ++part) add_to(total_of(0), total_of(part), floats);
  depthwise.from_taps(total_of(0), dweight);
}

}  // namespace ringlet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ringlet::cpu {

void filter_depthwise(const Context& context, const ConvShape& shape, const Filtering& args) {
  RINGLET_DISPATCH(filter_depthwise)(context, shape, args);
}

void depthwise_weight_gradient(const Context& context, const ConvShape& shape, ConstReals x, ConstReals dy,
                               float* dweight) {
  RINGLET_DISPATCH(depthwise_weight_gradient)(context, shape, x, dy, dweight);
}

}  // namespace ringlet::cpu
#endif
