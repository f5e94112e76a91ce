// A dense convolution's forward pass and data gradient, as a product that is never written out.
//
// The tile's rows are pixels, its columns are target channels, and its steps are taps, each a run of source
// channels. It reads the image in place. Only the weights are packed.
#include <ringlet/core/scratch.hpp>
#include <ringlet/cpu/products/conv_passes.hpp>
#include <ringlet/cpu/products/pack.hpp>
#include <ringlet/cpu/products/tile.hpp>

namespace ringlet::cpu {
namespace {

class DenseFilter {
 public:
  DenseFilter(const Context& context, const ConvShape& shape, const Filtering& args)
      : shape_(shape),
        args_(args),
        sweep_(args.backward ? Sweep::backward(shape) : Sweep::forward(shape)),
        depth_(sweep_.source_channels() / shape.groups),
        columns_(sweep_.target_channels() / shape.groups),
        taps_(std::max<int64_t>(std::ssize(sweep_.used_taps()), 1)) {
    const int64_t work = sweep_.pixels() * sweep_.target_channels() * (1 + taps_ * depth_ / 8);
    parts_ = threads_for(context, work, 1);
    // Threads that split the pixels each pack all the weights, so with many weights they split the channels.
    split_columns_ = columns_ % (parts_ * kernel_.width) == 0 && sweep_.pixels() < 4 * taps_ * columns_;

    block_depth_ = block_size(depth_, kBlockFloats / (taps_ * kernel_.width), kLineFloats);
    block_depth_ = std::min(block_depth_, depth_);
    block_columns_ = block_size(split_columns_ ? columns_ / parts_ : columns_,
                                kBlockFloats / (taps_ * block_depth_), kernel_.width);
    panel_floats_ = staggered(taps_ * block_depth_ * kernel_.width);
    for (const Region& region : sweep_.regions()) steps_.push_back(list_steps(region));
  }

  int parts() const { return parts_; }
  int64_t scratch_floats() const { return block_columns_ / kernel_.width * panel_floats_; }

  void run(int part, float* packed) const {
    const Range lines = split_columns_ ? Range{0, sweep_.lines()} : share(sweep_.lines(), part, parts_);
    const Range columns = split_columns_ ? share(columns_, part, parts_) : Range{0, columns_};
    if (lines.begin == lines.end) return;
    for (int group = 0; group < shape_.groups; ++group) {
      for (int64_t column = columns.begin; column < columns.end; column += block_columns_) {
        for (int64_t channel = 0; channel < depth_; channel += block_depth_) {
          const Block block{group, channel, std::min(block_depth_, depth_ - channel), column,
                            std::min(block_columns_, columns.end - column)};
          pack(block, packed);
          multiply(block, packed, lines);
        }
      }
    }
  }

 private:
  // Weights that fit the second-level cache: some source and some target channels of a group, at every tap.
  struct Block {
    int group;
    int64_t channel, depth, column, columns;
  };

  // A panel is [used taps, block_depth_, width]. Each region steps through the taps that it has.
  std::vector<Step> list_steps(const Region& region) const {
    const int64_t per_tap = lists_channels() ? depth_ : 1;
    std::vector<Step> steps;
    steps.reserve(region.taps.size() * per_tap);
    for (const Tap& tap : region.taps) {
      const int64_t in_source = tap.source * sweep_.source_channels();
      const int64_t in_panel = sweep_.slot_of(tap) * block_depth_;
      for (int64_t channel = 0; channel < per_tap; ++channel) {
        steps.push_back({in_source + channel, (in_panel + channel) * kernel_.width});
      }
    }
    return steps;
  }

  // A tap's channels are a run, unless they are too few to repay starting one, as in a picture.
  bool lists_channels() const { return depth_ < 8; }

  void pack(const Block& block, float* packed) const {
    const int64_t inputs = shape_.in_channels / shape_.groups, outputs = shape_.out_channels / shape_.groups;
    const int64_t filter_floats = inputs * shape_.kernel_h * shape_.kernel_w;
    const int64_t output = block.group * outputs + (args_.backward ? block.channel : block.column);
    const float* first =
        args_.weight + output * filter_floats + (args_.backward ? block.column : block.channel);
    const auto pack_tap = args_.backward ? pack_panels : pack_panels_transposed;
    for (const int tap : sweep_.used_taps()) {
      pack_tap(first + tap * inputs, filter_floats, block.depth, block.columns,
               {packed, kernel_.width, panel_floats_});
      packed += block_depth_ * kernel_.width;
    }
  }

  void multiply(const Block& block, const float* packed, Range lines) const {
    const bool first = block.channel == 0, last = block.channel + block.depth == depth_;
    const int64_t first_column = block.group * columns_ + block.column;
    Strip strip{.a = args_.source + block.group * depth_ + block.channel,
                .b = packed,
                .b_stride = panel_floats_,
                .c = args_.target + first_column,
                .run = lists_channels() ? 1 : block.depth,
                .pace = {1, kernel_.width},
                .columns = block.columns,
                .bias = first && args_.bias != nullptr ? args_.bias + first_column : nullptr,
                .addend = first ? nullptr : args_.target + first_column,
                .relu = last && args_.relu};
    const int64_t band_lines = sweep_.lines_in(kBlockFloats / 2);
    for (int64_t line = lines.begin; line < lines.end; line += band_lines) {
      const Range band = block_at(line, band_lines, lines);
      Lookahead lookahead =
          sweep_.look_ahead(block_at(band.end, band_lines, lines), args_.source, args_.target);
      lookahead.spread_over(sweep_.pixels_in(band) / kTileRows *
                            kernel_.rounds(block.columns, taps_ * block.depth));
      strip.lookahead = &lookahead;
      sweep_.for_each(band, [&](size_t region, const Pixels& pixels) {
        strip.steps = steps_[region];
        kernel_.multiply_rows(strip, pixels.sources, pixels.targets, pixels.count);
      });
    }
  }

  const ConvShape& shape_;
  const Filtering& args_;
  TileKernel kernel_ = tile_kernel();
  Sweep sweep_;
  int64_t depth_, columns_;  // the source and the target channels of one group
  int64_t taps_;
  int parts_;
  bool split_columns_;
  int64_t block_depth_, block_columns_, panel_floats_;
  std::vector<std::vector<Step>> steps_;  // by region
};

}  // namespace

void filter_dense(const Context& context, const ConvShape& shape, const Filtering& args) {
  const DenseFilter filter(context, shape, args);
  const Scratch<> packed(context.memory, filter.parts() * filter.scratch_floats());
  parallel_parts(filter.parts(),
                 [&](int part) { filter.run(part, packed.data() + part * filter.scratch_floats()); });
}

}  // namespace ringlet::cpu
