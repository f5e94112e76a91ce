// The strided map. It cuts the work into tiles, and gives each formula only dense rows of floats: an input
// that lies otherwise is first laid out so in the L1 cache. So every layout shares one short loop for each
// formula.
#define HWY_TARGET_INCLUDE "ringlet/cpu/kernels/map.cpp"
#include <hwy/foreach_target.h>

#include <hwy/cache_control.h>

#include <ringlet/core/strided_elements.hpp>
#include <ringlet/cpu/kernels/functions-inl.hpp>
#include <ringlet/cpu/kernels/kernels.hpp>
#include <ringlet/cpu/kernels/lanes-inl.hpp>
#include <ringlet/cpu/kernels/row_fetcher.hpp>
#include <ringlet/cpu/transpose-inl.hpp>

HWY_BEFORE_NAMESPACE();
namespace ringlet::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kTileFloats = 4096, kMostRows = kTileFloats / kLineFloats;
constexpr int64_t kSquareSide = 64;  // of a tile that must be transposed
constexpr int64_t kUncachedFloats = 4 << 20;
// A transpose that no cache holds goes down its output in wide bands, and fetches squares as wide, since
// memory is slow in short runs. It reads and writes narrow pieces in turn, so that the two overlap.
constexpr int64_t kWideSide = 128, kPieceColumns = 32;
constexpr int64_t kSmallSlab = 32768;
constexpr int64_t kStripFloats = 256;  // between two rounds of fetching

// Element (row, i) is data[row · pitch + (i & mask)]. With a mask of 0, one vector serves a whole row.
struct Rows {
  float* data;
  int64_t pitch, mask = -1;
};

struct Tile {
  int64_t rows, columns;
  Rows arrays[Map::kArrays];
};

// The tile's fields are read one by one. A copy of it would load several at once, which must wait until all
// earlier stores have reached the cache, and those to the output take long.
template <class Function>
HWY_INLINE void sweep(const Tile& tile, Range rows, const Function& function) {
  const auto& [out, a, b, c] = tile.arrays;
  const int64_t columns = tile.columns, a_mask = a.mask, b_mask = b.mask, c_mask = c.mask;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const float *first = a.data + row * a.pitch, *second = b.data + row * b.pitch,
                *third = c.data + row * c.pitch;
    float* const to = out.data + row * out.pitch;
    for_each_vector(0, columns, [&](int64_t i, auto lanes) HWY_ATTR {
      const functions::Numbers result =
          function(lanes.load(first + (i & a_mask)), lanes.load(second + (i & b_mask)),
                   lanes.load(third + (i & c_mask)));
      lanes.store(result.v, to + i);
    });
  }
}

}  // namespace

namespace functions {
namespace {

void evaluate(Formula formula, const Tile& tile, Range rows) {
#define RINGLET_CASE(name, a, b, c, value)                                                              \
  case Formula::name:                                                                                   \
    return sweep(tile, rows,                                                                            \
                 []([[maybe_unused]] Numbers a, [[maybe_unused]] Numbers b, [[maybe_unused]] Numbers c) \
                     HWY_ATTR { return Numbers(value); });
#define RINGLET_ONE(name, value) RINGLET_CASE(name, a, b, c, value)
#define RINGLET_TWO(name, value, kept, gradient) \
  RINGLET_CASE(name, x, p, dy, value) RINGLET_CASE(name##_gradient, kept, p, dy, gradient)
  switch (formula) {
    RINGLET_EXACT_FORMULAS(RINGLET_ONE)
    RINGLET_FLOAT_FORMULAS(RINGLET_ONE)
    RINGLET_FUNCTIONS(RINGLET_TWO)
    case Formula::draw:
      return;
  }
#undef RINGLET_CASE
#undef RINGLET_ONE
#undef RINGLET_TWO
}

}  // namespace
}  // namespace functions

namespace {

// A tile's columns are the map's dimension 0, and its rows are dimension 1.
class Tiling {
 public:
  explicit Tiling(const Map& map) : map_(map) {
    int crosswise = 0;
    for (int k = 1; k < Map::kArrays && crosswise == 0; ++k)
      crosswise = map.crosswise_dimension(map.arrays[k]);
    if (crosswise > 1) {
      std::swap(map_.sizes[1], map_.sizes[crosswise]);
      for (Strided& array : map_.arrays) std::swap(array.strides[1], array.strides[crosswise]);
    }
    is_uncached_ = map.count() >= kUncachedFloats;
    in_bands_ = is_uncached_ && crosswise > 0 && std::min(map_.sizes[0], map_.sizes[1]) >= 2 * kWideSide;
    only_transposes_ = map.formula == Formula::copy && is_crosswise(map_.arrays[1]);
    const int64_t widest = crosswise > 0 ? kTileFloats / std::min(map_.sizes[1], kSquareSide) : kTileFloats;
    width_ = in_bands_ ? kWideSide : std::min(map_.sizes[0], widest);
    height_ = in_bands_ ? kLineFloats : std::min({map_.sizes[1], kTileFloats / width_, kMostRows});
    across_ = divide_up(map_.sizes[0], width_);
    down_ = divide_up(map_.sizes[1], height_);
    const int64_t slabs = map_.sizes[map_.rank - 1];
    if (is_uncached_ && map_.rank > 2 && map.count() / slabs <= kSmallSlab) slab_tiles_ = tiles() / slabs;
    const bool has_gaps = std::any_of(map_.arrays + 1, map_.arrays + Map::kArrays,
                                      [&](const Strided& input) { return skips(input); });
    streams_ = in_bands_ || (is_uncached_ && across_ == 1 && (slab_tiles_ > 1 || has_gaps));
  }

  // Whether results may go to memory past the cache.
  bool streams() const { return streams_; }
  int64_t tile_size() const { return width_ * height_; }
  int64_t tiles() const { return map_.count() / (map_.sizes[0] * map_.sizes[1]) * across_ * down_; }

  void run(int64_t index) const {
    // Going down first follows a crosswise input through its memory.
    const int64_t column = (in_bands_ ? index / down_ : index) % across_ * width_;
    const int64_t row = (in_bands_ ? index : index / across_) % down_ * height_;
    Tile tile{std::min(height_, map_.sizes[1] - row), std::min(width_, map_.sizes[0] - column)};
    int64_t starts[Map::kArrays];
    for (int k = 0; k < Map::kArrays; ++k) {
      const int64_t* strides = map_.arrays[k].strides;
      starts[k] = column * strides[0] + row * strides[1];
      int64_t rest = index / across_ / down_;
      for (int dim = 2; dim < map_.rank; rest /= map_.sizes[dim++])
        starts[k] += rest % map_.sizes[dim] * strides[dim];
    }
    if (map_.on_integers) return run_on_integers(tile, starts);

    RowFetcher ahead;
    if (is_uncached_) plan_ahead(ahead, index, row, tile, starts);
    const int64_t columns = tile.columns, piece = in_bands_      ? kPieceColumns
                                                  : ahead.done() ? columns
                                                                 : kStripFloats;
    for (int64_t done = 0; done < columns; done += piece) {
      tile.columns = std::min(piece, columns - done);
      compute(tile, starts, ahead);
      for (int k = 0; k < Map::kArrays; ++k) starts[k] += piece * map_.arrays[k].strides[0];
    }
  }

 private:
  void compute(Tile& tile, const int64_t* starts, RowFetcher& ahead) const {
    alignas(64) float staging[Map::kArrays][kTileFloats];
    const Strided& out = map_.arrays[0];
    const bool bypasses_cache = streams_ && has_plain_rows(out) && is_whole_lines(out, starts[0], tile);
    const bool is_direct = has_plain_rows(out) && !bypasses_cache;
    tile.arrays[0] =
        is_direct ? Rows{floats(out) + starts[0], out.strides[1]} : Rows{staging[0], tile.columns};
    if (only_transposes_) {
      transpose(map_.arrays[1], starts[1], tile, tile.arrays[0], ahead);
      if (bypasses_cache) stream_out(tile, {0, tile.rows}, floats(out) + starts[0], out.strides[1]);
    } else {
      for (int k = 1; k < Map::kArrays; ++k)
        tile.arrays[k] = stage(map_.arrays[k], starts[k], tile, staging[k], ahead);
      // In strips, with a few requests between them: a burst of requests would only be dropped.
      const int64_t strip_rows =
          ahead.done() && !bypasses_cache ? tile.rows : divide_up(kStripFloats, tile.columns);
      for (int64_t first = 0; first < tile.rows; first += strip_rows) {
        const Range strip{first, std::min(first + strip_rows, tile.rows)};
        ahead.round();
        functions::evaluate(map_.formula, tile, strip);
        if (bypasses_cache) stream_out(tile, strip, floats(out) + starts[0], out.strides[1]);
      }
    }
    if (has_plain_rows(out)) return;
    if (has_bf16_rows(out)) {
      for (int64_t r = 0; r < tile.rows; ++r) {
        convert(staging[0] + r * tile.columns, tile.columns, halves(out) + offset(out, starts[0], r, 0));
      }
      return;
    }
    for_each_element(tile, [&](int64_t r, int64_t i) {
      store_element(out, offset(out, starts[0], r, i), staging[0][r * tile.columns + i]);
    });
  }

  static float* floats(const Strided& array) { return static_cast<float*>(array.data); }
  static bool holds_floats(const Strided& array) {
    return array.data != nullptr && array.dtype == DType::f32;
  }
  static bool is_crosswise(const Strided& array) {
    return holds_floats(array) && array.strides[0] > 1 && array.strides[1] == 1;
  }
  bool skips(const Strided& array) const { return has_plain_rows(array) && array.strides[1] > map_.sizes[0]; }
  bool has_plain_rows(const Strided& array) const {
    return holds_floats(array) && (array.strides[0] == 1 || map_.sizes[0] == 1);
  }
  static Bfloat16* halves(const Strided& array) { return static_cast<Bfloat16*>(array.data); }
  static bool has_bf16_rows(const Strided& array) {
    return array.dtype == DType::bf16 && array.strides[0] == 1;
  }
  template <class From, class To>
  static void convert(const From* from, int64_t count, To* to) {
    for_each_vector(0, count,
                    [=](int64_t i, auto lanes) HWY_ATTR { lanes.store(lanes.load(from + i), to + i); });
  }
  static int64_t offset(const Strided& array, int64_t start, int64_t row, int64_t column) {
    return start + row * array.strides[1] + column * array.strides[0];
  }
  template <class Body>
  static void for_each_element(const Tile& tile, const Body& body) {
    for (int64_t row = 0; row < tile.rows; ++row) {
      for (int64_t column = 0; column < tile.columns; ++column) body(row, column);
    }
  }

  static bool is_whole_lines(const Strided& array, int64_t start, const Tile& tile) {
    const auto place =
        static_cast<int64_t>(reinterpret_cast<uintptr_t>(floats(array) + start) / sizeof(float));
    return (place | array.strides[1] | tile.columns) % kLineFloats == 0;
  }

  // Past the cache, which would first read each line, with no run long enough to fetch ahead.
  static void stream_out(const Tile& tile, Range rows, float* out, int64_t pitch) {
    const int64_t columns = tile.columns;
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const float* const from = tile.arrays[0].data + row * columns;
      for (int64_t i = 0; i < columns; i += kLanes)
        hn::Stream(load(from + i), kFloats, out + row * pitch + i);
    }
  }

  // The processor follows long runs by itself, but cannot foresee a tile's many short ones, nor a jump. A
  // slab, one step along the outermost dimension, comes fastest from front to back, so each tile asks for its
  // share of the next. In a band it asks for its share of the next square.
  void plan_ahead(RowFetcher& ahead, int64_t index, int64_t row, const Tile& tile,
                  const int64_t* starts) const {
    int passes = only_transposes_ ? 0 : 1;
    for (int k = streams_ || slab_tiles_ <= 1 ? 1 : 0; k < Map::kArrays; ++k) {
      const Strided& array = map_.arrays[k];
      if (!holds_floats(array)) continue;
      const int64_t* strides = array.strides;
      const auto at = [&](int64_t r, int64_t i) { return floats(array) + offset(array, starts[k], r, i); };
      if (is_crosswise(array)) ++passes;
      if (in_bands_ && is_crosswise(array)) {
        ahead.add(at(kWideSide - row % kWideSide, row % kWideSide), height_, kWideSide, strides[0]);
      } else if (!in_bands_ && slab_tiles_ > 1) {
        if (strides[map_.rank - 1] != slab_tiles_ * tile_size()) continue;
        ahead.add(floats(array) + (index + slab_tiles_) * tile_size(), 1, tile_size(), tile_size());
      } else if (in_bands_ ? strides[0] == 1 && strides[1] != 0 : across_ == 1 && skips(array)) {
        ahead.add(at(in_bands_ ? 2 * height_ : height_, 0), tile.rows, tile.columns, strides[1]);
      }
    }
    ahead.spread_over(std::max(passes, 1) * divide_up(tile.rows * tile.columns, kStripFloats));
  }

  static void transpose(const Strided& input, int64_t start, const Tile& tile, Rows to, RowFetcher& ahead) {
    const float* const from = floats(input) + start;
    const int64_t pitch = input.strides[0], rows = tile.rows, columns = tile.columns;
    int64_t first = 0;
    for (; first + kLanes <= columns && rows >= kLanes; first += kLanes) {
      for (int64_t row = 0, most = kStripFloats / kLanes; row < rows; row += most) {
        ahead.round();
        transpose_band(from + first * pitch + row, pitch, Whole{}, std::min(most, rows - row),
                       to.data + row * to.pitch + first, to.pitch, Whole{});
      }
    }
    if (first == columns) return;
    transpose_in_squares(from + first * pitch, pitch, columns - first, rows, to.data + first, to.pitch);
  }

  Rows stage(const Strided& shared_input, int64_t start, const Tile& tile, float* room,
             RowFetcher& ahead) const {
    if (has_plain_rows(shared_input)) return {floats(shared_input) + start, shared_input.strides[1]};
    const Strided input = shared_input;
    if (input.strides[0] == 0) {
      const int64_t distinct = input.strides[1] == 0 ? 1 : tile.rows;
      for (int64_t row = 0; row < distinct; ++row) {
        store(splat(load_element<float>(input, offset(input, start, row, 0))), room + row * kLanes);
      }
      return {room, distinct > 1 ? kLanes : 0, 0};
    }
    if (holds_floats(input) && input.strides[1] == 1) {
      transpose(input, start, tile, {room, tile.columns}, ahead);
      return {room, tile.columns};
    }
    if (has_bf16_rows(input)) {
      for (int64_t row = 0; row < tile.rows; ++row) {
        convert(halves(input) + offset(input, start, row, 0), tile.columns, room + row * tile.columns);
      }
    } else if (input.dtype == DType::bf16 && input.strides[1] == 1) {
      float band[kLineFloats * kMostRows];
      for (int64_t first = 0; first < tile.columns; first += kLineFloats) {
        const int64_t count = std::min(kLineFloats, tile.columns - first);
        for (int64_t i = 0; i < count; ++i) {
          convert(halves(input) + offset(input, start, 0, first + i), tile.rows, band + i * tile.rows);
        }
        transpose_in_squares(band, tile.rows, count, tile.rows, room + first, tile.columns);
      }
    } else if (input.data != nullptr && input.dtype == DType::u8 && input.strides[0] == 1) {
      for (int64_t row = 0; row < tile.rows; ++row) {
        const uint8_t* bytes = static_cast<const uint8_t*>(input.data) + offset(input, start, row, 0);
        for_each_vector(0, tile.columns, [&](int64_t i, auto lanes) HWY_ATTR {
          lanes.store(hn::ConvertTo(kFloats, load_bytes(bytes + i, lanes)), room + row * tile.columns + i);
        });
      }
    } else {
      for_each_element(tile, [&](int64_t row, int64_t i) {
        room[row * tile.columns + i] = load_element<float>(input, offset(input, start, row, i));
      });
    }
    return {room, tile.columns};
  }

  void run_on_integers(const Tile& tile, const int64_t* starts) const {
    for_each_element(tile, [&](int64_t row, int64_t column) {
      const auto at = [&](int k) { return offset(map_.arrays[k], starts[k], row, column); };
      const auto input = [&](int k) { return load_element<int64_t>(map_.arrays[k], at(k)); };
      store_element(map_.arrays[0], at(0), evaluate_exactly(map_.formula, input(1), input(2), input(3)));
    });
  }

  Map map_;
  bool is_uncached_, in_bands_, streams_, only_transposes_;
  int64_t width_, height_, across_, down_, slab_tiles_ = 0;
};

void map(const Context& context, const Map& args) {
  if (args.count() == 0) return;
  const Tiling tiling(args);
  // An exponential takes about as long as moving six floats.
  const int64_t work = tiling.tile_size() * (is_exact(args.formula) ? 3 : 6);
  parallel_for(context, tiling.tiles(), work, [&](int64_t begin, int64_t end) {
    for (int64_t tile = begin; tile < end; ++tile) tiling.run(tile);
    if (tiling.streams()) hwy::FlushStream();
  });
}

}  // namespace
}  // namespace ringlet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ringlet::cpu::kernels {
RINGLET_EXPORT_KERNEL(map);
}  // namespace ringlet::cpu::kernels
#endif
