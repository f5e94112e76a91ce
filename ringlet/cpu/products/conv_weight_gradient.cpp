// A dense convolution's weight gradient: the forward product with its rows and its steps exchanged.
//
// The tile's rows are taps and input channels, its columns are output channels, and its steps run over
// pixels. So the lanes are full even when the image has one channel. The sums come out as [taps, inputs,
// outputs], one panel of outputs at a time, and are transposed into place while they are still in the cache.
#include <ringlet/core/scratch.hpp>
#include <ringlet/cpu/products/conv_passes.hpp>
#include <ringlet/cpu/products/pack.hpp>
#include <ringlet/cpu/products/tile.hpp>

namespace ringlet::cpu {
namespace {

class WeightGradient {
 public:
  WeightGradient(const ConvShape& shape, const float* x, const float* dy, float* dweight)
      : x_(x),
        dy_(dy),
        dweight_(dweight),
        sweep_(Sweep::forward(shape)),
        groups_(shape.groups),
        taps_(shape.kernel_h * shape.kernel_w),
        inputs_(shape.in_channels / shape.groups),
        outputs_(shape.out_channels / shape.groups) {
    for (const Region& region : sweep_.regions()) {
      Rows& rows = rows_by_region_.emplace_back();
      rows.in_x.reserve(region.taps.size() * inputs_);
      rows.in_sums.reserve(region.taps.size() * inputs_);
      for (const Tap& tap : region.taps) {
        const int64_t slot =
            std::ranges::lower_bound(sweep_.used_taps(), tap.index) - sweep_.used_taps().begin();
        for (int64_t channel = 0; channel < inputs_; ++channel) {
          rows.in_x.push_back(tap.source * shape.in_channels + channel);
          rows.in_sums.push_back((slot * inputs_ + channel) * kernel_.width);
        }
      }
    }
  }

  int64_t lines() const { return sweep_.lines(); }
  int64_t panels() const { return groups_ * divide_up(outputs_, kernel_.width); }
  int64_t sums_floats() const {
    return round_up(std::ssize(sweep_.used_taps()) * inputs_ * kernel_.width, 16);
  }
  int64_t dy_floats() const { return Pixels::kMost * kernel_.width; }
  int64_t work() const { return panels() * sums_floats() * (1 + sweep_.pixels() / 8); }

  // Sums one panel over the pixels in `lines`. Each short list of them is summed apart, which limits
  // rounding.
  void sum(int64_t index, Range lines, float* packed_dy, float* sums) const {
    const Panel panel = panel_at(index);
    std::fill_n(sums, sums_floats(), 0.0F);
    Step steps[Pixels::kMost];
    Tile tile{.a = x_ + panel.group * inputs_,
              .b = packed_dy,
              .c = sums,
              .steps = steps,
              .columns = panel.outputs,
              .addend = sums};
    sweep_.for_each(lines, sweep_.lines_in(192 * 1024), [&](size_t region, const Pixels& pixels) {
      gather_panel(dy_ + panel.first_output, pixels.targets, pixels.count, panel.outputs,
                   {packed_dy, kernel_.width, 0});
      for (int i = 0; i < pixels.count; ++i) steps[i] = {pixels.sources[i], i * kernel_.width};
      tile.depth = pixels.count;
      const Rows& rows = rows_by_region_[region];
      for (int64_t row = 0; row < std::ssize(rows.in_x); row += tile.rows) {
        tile.rows = next_tile_rows(std::ssize(rows.in_x) - row);
        tile.a_rows = rows.in_x.data() + row;
        tile.c_rows = rows.in_sums.data() + row;
        kernel_.multiply(tile);
      }
    });
  }

  void write(int64_t index, const float* sums) const {
    const Panel panel = panel_at(index);
    const int64_t filter_floats = taps_ * inputs_;
    float* filters = dweight_ + panel.first_output * filter_floats;
    // A tap that only ever met padding has no gradient.
    if (std::ssize(sweep_.used_taps()) < taps_) std::fill_n(filters, panel.outputs * filter_floats, 0.0F);
    for (const int tap : sweep_.used_taps()) {
      transpose_block(sums, kernel_.width, inputs_, panel.outputs, filters + tap * inputs_, filter_floats);
      sums += inputs_ * kernel_.width;
    }
  }

 private:
  struct Rows {
    std::vector<int64_t> in_x, in_sums;
  };
  struct Panel {
    int64_t group, first_output;
    int outputs;
  };

  Panel panel_at(int64_t index) const {
    const int64_t per_group = panels() / groups_;
    const int64_t group = index / per_group, output = index % per_group * kernel_.width;
    return {group, group * outputs_ + output,
            static_cast<int>(std::min<int64_t>(kernel_.width, outputs_ - output))};
  }

  const float* x_;
  const float* dy_;
  float* dweight_;
  TileKernel kernel_ = tile_kernel();
  Sweep sweep_;
  int64_t groups_, taps_;
  int64_t inputs_, outputs_;  // the channels of one group
  std::vector<Rows> rows_by_region_;
};

}  // namespace

void dense_weight_gradient(const Context& context, const ConvShape& shape, const float* x, const float* dy,
                           float* dweight) {
  const WeightGradient gradient(shape, x, dy, dweight);
  const int parts = threads_for(context, gradient.work(), 1);
  const int64_t floats = gradient.dy_floats() + gradient.sums_floats();
  const Scratch<> scratch(context.memory, parts * floats);
  const auto dy_of = [&](int part) { return scratch.data() + part * floats; };
  const auto sums_of = [&](int part) { return dy_of(part) + gradient.dy_floats(); };

  // Threads take whole panels while there is one for each.
  const int64_t whole_panels = gradient.panels() / parts * parts;
  parallel_parts(whole_panels > 0 ? parts : 1, [&](int part) {
    const Range panels = share(whole_panels, part, parts);
    for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
      gradient.sum(panel, {0, gradient.lines()}, dy_of(part), sums_of(part));
      gradient.write(panel, sums_of(part));
    }
  });
  // They share the pixels of the rest.
  for (int64_t panel = whole_panels; panel < gradient.panels(); ++panel) {
    parallel_parts(parts, [&](int part) {
      gradient.sum(panel, share(gradient.lines(), part, parts), dy_of(part), sums_of(part));
    });
    for (int part = 1; part < parts; ++part) {
      activate_and_add(sums_of(0), gradient.sums_floats(), Activation::none, sums_of(part));
    }
    gradient.write(panel, sums_of(0));
  }
}

}  // namespace ringlet::cpu
