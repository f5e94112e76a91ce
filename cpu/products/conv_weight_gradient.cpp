// A dense convolution's weight gradient: the forward product with its rows and its steps exchanged.
//
// The tile's rows are taps and input channels, its columns are output channels, and its steps run over
// pixels. So the lanes are full even when the image has one channel. The sums come out as [taps, inputs,
// outputs], one block of outputs at a time, and are transposed into place while they are still in the cache.
#include <ringlet/core/scratch.hpp>
#include <ringlet/cpu/products/conv_passes.hpp>
#include <ringlet/cpu/products/pack.hpp>
#include <ringlet/cpu/products/tile.hpp>

namespace ringlet::cpu {
namespace {

constexpr int64_t kMostOutputs = 128;  // in a block, which bounds the packed dy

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
        outputs_(shape.out_channels / shape.groups),
        filter_sums_(std::max<int64_t>(std::ssize(sweep_.used_taps()), 1) * inputs_),
        block_outputs_(
            block_size(outputs_, std::min(kBlockFloats / filter_sums_, kMostOutputs), kernel_.width)) {
    for (const Region& region : sweep_.regions()) {
      Rows& rows = rows_by_region_.emplace_back();
      rows.in_x.reserve(region.taps.size() * inputs_);
      rows.in_sums.reserve(region.taps.size() * inputs_);
      for (const Tap& tap : region.taps) {
        const int64_t slot = sweep_.slot_of(tap);
        for (int64_t channel = 0; channel < inputs_; ++channel) {
          rows.in_x.push_back(tap.source * shape.in_channels + channel);
          rows.in_sums.push_back((slot * inputs_ + channel) * block_outputs_);
        }
      }
    }
  }

  int64_t lines() const { return sweep_.lines(); }
  int64_t blocks() const { return groups_ * divide_up(outputs_, block_outputs_); }
  int64_t sums_floats() const { return round_up(filter_sums_ * block_outputs_, kLineFloats); }
  int64_t dy_floats() const { return block_outputs_ / kernel_.width * panel_floats(); }
  int64_t work() const { return blocks() * sums_floats() * (1 + sweep_.pixels() / 8); }

  // Sums one block over the pixels in `lines`. Each short list of them is summed apart, to limit rounding.
  void sum(int64_t index, Range lines, float* packed_dy, float* sums) const {
    const Block block = block_number(index);
    const Panels panels{packed_dy, kernel_.width, panel_floats()};
    std::fill_n(sums, sums_floats(), 0.0F);
    Step steps[Pixels::kMost];
    Strip strip{.a = x_ + block.group * inputs_,
                .b = packed_dy,
                .b_stride = panels.stride,
                .c = sums,
                .columns = block.outputs,
                .addend = sums};
    // Each region of each band visits the sums, so many sums call for wide bands.
    const int64_t band_lines = sweep_.lines_in(std::max(kBlockFloats / 4, 3 * sums_floats()));
    for (int64_t line = lines.begin; line < lines.end; line += band_lines) {
      const Range band = block_at(line, band_lines, lines);
      Lookahead lookahead = sweep_.look_ahead(block_at(band.end, band_lines, lines), x_, dy_);
      lookahead.spread_over(divide_up(filter_sums_, kTileRows) *
                            kernel_.rounds(block.outputs, sweep_.pixels_in(band)));
      strip.lookahead = &lookahead;
      sweep_.for_each(band, [&](size_t region, const Pixels& pixels) {
        gather_panels(dy_ + block.first_output, pixels.targets, pixels.count, block.outputs, panels);
        for (int64_t i = 0; i < pixels.count; ++i) steps[i] = {pixels.sources[i], i * kernel_.width};
        strip.steps = std::span(steps).first(pixels.count);
        const Rows& rows = rows_by_region_[region];
        kernel_.multiply_rows(strip, rows.in_x.data(), rows.in_sums.data(), std::ssize(rows.in_x));
      });
    }
  }

  void write(int64_t index, const float* sums) const {
    const Block block = block_number(index);
    const int64_t filter_floats = taps_ * inputs_;
    float* filters = dweight_ + block.first_output * filter_floats;
    // A tap that only ever met padding has no gradient.
    if (std::ssize(sweep_.used_taps()) < taps_) std::fill_n(filters, block.outputs * filter_floats, 0.0F);
    for (const int tap : sweep_.used_taps()) {
      transpose_block(sums, block_outputs_, inputs_, block.outputs, filters + tap * inputs_, filter_floats);
      sums += inputs_ * block_outputs_;
    }
  }

 private:
  struct Rows {
    std::vector<int64_t> in_x, in_sums;
  };
  struct Block {
    int64_t group, first_output, outputs;
  };

  int64_t panel_floats() const { return staggered(Pixels::kMost * kernel_.width); }

  Block block_number(int64_t index) const {
    const int64_t per_group = blocks() / groups_;
    const int64_t group = index / per_group, output = index % per_group * block_outputs_;
    return {group, group * outputs_ + output, std::min(block_outputs_, outputs_ - output)};
  }

  const float* x_;
  const float* dy_;
  float* dweight_;
  TileKernel kernel_ = tile_kernel();
  Sweep sweep_;
  int64_t groups_, taps_;
  int64_t inputs_, outputs_;  // the channels of one group
  int64_t filter_sums_;       // for each output
  int64_t block_outputs_;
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

  // Threads take whole blocks while there is one for each.
  const int64_t whole_blocks = gradient.blocks() / parts * parts;
  parallel_parts(whole_blocks > 0 ? parts : 1, [&](int part) {
    const Range blocks = share(whole_blocks, part, parts);
    for (int64_t block = blocks.begin; block < blocks.end; ++block) {
      gradient.sum(block, {0, gradient.lines()}, dy_of(part), sums_of(part));
      gradient.write(block, sums_of(part));
    }
  });
  // They share the pixels of the rest.
  for (int64_t block = whole_blocks; block < gradient.blocks(); ++block) {
    parallel_parts(parts, [&](int part) {
      gradient.sum(block, share(gradient.lines(), part, parts), dy_of(part), sums_of(part));
    });
    for (int part = 1; part < parts; ++part) {
      add_to(sums_of(0), sums_of(part), gradient.sums_floats());
    }
    gradient.write(block, sums_of(0));
  }
}

}  // namespace ringlet::cpu
