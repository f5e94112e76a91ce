// The matrix product: cuts it into blocks that fit the caches, and feeds them to the register tile.
//
// A block of b stays in the second-level cache while every strip of 6 rows of a passes over it, and meanwhile
// the next block is on its way from memory.
#include <cstring>
#include <optional>

#include <ringlet/core/scratch.hpp>
#include <ringlet/cpu/products/dot_products.hpp>
#include <ringlet/cpu/products/pack.hpp>
#include <ringlet/cpu/products/products.hpp>
#include <ringlet/cpu/products/tile.hpp>

namespace ringlet::cpu {
namespace {

constexpr int64_t kMostDepth = 1024;

int64_t size(Range range) { return range.end - range.begin; }

// The run of at most `most` that starts at `begin` and stays within `whole`.
Range block_at(int64_t begin, int64_t most, Range whole) {
  return {begin, std::min(begin + most, whole.end)};
}

// A part of the product: these rows and columns of c, summed over these values of k.
struct Box {
  Range rows, columns, depth;
};

struct Plan {
  enum class Split { rows, columns, depth };

  TileKernel kernel = tile_kernel();
  int parts = 1;
  Split split = Split::rows;
  bool pack_a = false, pack_b = false;
  int64_t block_rows = 0, block_columns = 0, block_depth = 0;
  int64_t a_floats = 0, b_floats = 0;  // of scratch, for each thread

  Box share_of(const Gemm& args, int part) const {
    Box box{{0, args.m}, {0, args.n}, {0, args.k}};
    if (split == Split::rows) box.rows = share_in_units(args.m, kTileRows, part, parts);
    if (split == Split::columns) box.columns = share_in_units(args.n, kernel.lanes, part, parts);
    if (split == Split::depth) box.depth = share(args.k, part, parts);
    return box;
  }
};

Plan make_plan(const Context& context, const Gemm& args) {
  const auto [m, n, k] = std::array{args.m, args.n, args.k};
  Plan plan;
  const int64_t width = plan.kernel.width;
  plan.parts = threads_for(context, std::max(m, n), std::min(m, n) * (1 + k / 8) + k);

  // With so few rows each value of b is used too seldom to repay a copy, and b is read row by row as it lies.
  const bool few_rows = m <= 36 && !args.transpose_b;
  // Threads that split the rows each read all of b, and those that split the columns all of a. Those that
  // split k share nothing, but must add up their results.
  if (plan.parts > 1 && k >= 16 * plan.parts * std::min(m, n) && m * n <= (1 << 17)) {
    plan.split = Plan::Split::depth;
  } else if (2 * n > m && n >= plan.parts * width && !(args.transpose_a && m >= n)) {
    plan.split = Plan::Split::columns;
  }
  const int64_t rows = plan.split == Plan::Split::rows ? divide_up(m, plan.parts) + kTileRows : m;
  const int64_t columns = size(plan.share_of(args, plan.parts - 1).columns);
  const int64_t depth = plan.split == Plan::Split::depth ? divide_up(k, plan.parts) : k;

  plan.pack_a = args.transpose_a && m > 128 && k > 32;
  plan.pack_b = args.transpose_b || (!few_rows && n > 128);
  int64_t most_depth = 768;
  if (args.transpose_a && k > kMostDepth) most_depth = 256;
  if (few_rows && n > 128) most_depth = 32;
  plan.block_depth = block_size(depth, most_depth, kStepsPerRound);
  plan.block_columns = block_size(columns, 96 * 1024 / plan.block_depth, width);
  plan.block_rows = plan.pack_a ? block_size(rows, 2048, kTileRows) : rows;

  if (plan.pack_a) plan.a_floats = round_up(plan.block_rows * plan.block_depth, 16);
  if (plan.pack_b) {
    plan.b_floats = round_up(plan.block_columns * plan.block_depth, 16);
  } else if (n % plan.kernel.lanes != 0) {
    plan.b_floats = round_up(width * plan.block_depth, 16);
  }
  return plan;
}

// Packs columns of a transposed a as strips of [depth, kTileRows].
void pack_strips(const float* from, int64_t stride, int64_t depth, int64_t rows, float* to) {
  constexpr int64_t kStreams = 8;  // rows of the source that are read side by side
  for (int64_t begin = 0; begin < depth; begin += kStreams) {
    const int64_t end = std::min(begin + kStreams, depth);
    int64_t row = 0;
    for (; row + kTileRows <= rows; row += kTileRows) {
      for (int64_t k = begin; k < end; ++k) {
        std::memcpy(to + row * depth + k * kTileRows, from + k * stride + row, kTileRows * sizeof(float));
      }
    }
    for (int64_t k = begin; k < end && row < rows; ++k) {
      std::copy_n(from + k * stride + row, rows - row, to + row * depth + k * kTileRows);
    }
  }
}

// One thread's share of a product.
class Worker {
 public:
  Worker(const Gemm& args, const Plan& plan, const Box& whole, float* scratch)
      : args_(args), plan_(plan), whole_(whole), packed_a_(scratch), packed_b_(scratch + plan.a_floats) {
    const int64_t a_row = args.transpose_a ? 1 : args.k;
    const int64_t a_step = plan.pack_a ? kTileRows : args.transpose_a ? args.m : 1;
    for (int i = 0; i < kTileRows; ++i) {
      a_rows_[i] = i * a_row;
      c_rows_[i] = i * args.n;
    }
    for (int64_t k = 0; k < plan.block_depth; ++k) {
      packed_steps_[k] = {k * a_step, k * plan.kernel.width};
      direct_steps_[k] = {k * a_step, k * args.n};
    }
  }

  void run() {
    if (size(whole_.rows) == 0 || size(whole_.columns) == 0) return;
    std::optional<Box> block = block_from(whole_.rows.begin, whole_.columns.begin, whole_.depth.begin);
    while (block) {
      const std::optional<Box> next = after(*block);
      pack(*block);
      multiply(*block, next);
      block = next;
    }
  }

 private:
  Box block_from(int64_t row, int64_t column, int64_t k) const {
    return {block_at(row, plan_.block_rows, whole_.rows),
            block_at(column, plan_.block_columns, whole_.columns),
            block_at(k, plan_.block_depth, whole_.depth)};
  }

  // Columns change fastest, so that a packed block of a serves them all.
  std::optional<Box> after(const Box& block) const {
    const auto& [rows, columns, depth] = block;
    if (columns.end < whole_.columns.end) return block_from(rows.begin, columns.end, depth.begin);
    if (depth.end < whole_.depth.end) return block_from(rows.begin, whole_.columns.begin, depth.end);
    if (rows.end < whole_.rows.end) return block_from(rows.end, whole_.columns.begin, whole_.depth.begin);
    return std::nullopt;
  }

  const float* a_at(int64_t row, int64_t k) const {
    return args_.a + (args_.transpose_a ? k * args_.m + row : row * args_.k + k);
  }
  const float* b_at(int64_t k, int64_t column) const {
    return args_.b + (args_.transpose_b ? column * args_.k + k : k * args_.n + column);
  }

  // Even when b is read as it lies, a panel that ends in a partial vector is packed.
  int64_t first_packed_column(const Box& block) const {
    if (plan_.pack_b) return block.columns.begin;
    if (size(block.columns) % plan_.kernel.lanes == 0) return block.columns.end;
    return block.columns.end - size(block.columns) % plan_.kernel.width;
  }

  void pack(const Box& block) {
    const int64_t depth = size(block.depth);
    if (plan_.pack_a && block.columns.begin == whole_.columns.begin) {
      pack_strips(a_at(block.rows.begin, block.depth.begin), args_.m, depth, size(block.rows), packed_a_);
    }
    const int64_t first = first_packed_column(block);
    if (first == block.columns.end) return;
    const Panels panels{packed_b_, plan_.kernel.width, depth * plan_.kernel.width};
    if (args_.transpose_b) {
      pack_panels_transposed(b_at(block.depth.begin, first), args_.k, depth, block.columns.end - first,
                             panels);
    } else {
      pack_panels(b_at(block.depth.begin, first), args_.n, depth, block.columns.end - first, panels);
    }
  }

  Lookahead look_ahead(const Box& block, const std::optional<Box>& next) const {
    Lookahead lookahead;
    if (!next) return lookahead;
    const auto& [rows, columns, depth] = *next;
    if (args_.transpose_b) {
      lookahead.add(b_at(depth.begin, columns.begin), size(columns), size(depth), args_.k);
    } else {
      lookahead.add(b_at(depth.begin, columns.begin), size(depth), size(columns), args_.n);
    }
    if (args_.transpose_a && columns.begin == whole_.columns.begin) {
      lookahead.add(a_at(rows.begin, depth.begin), size(depth), size(rows), args_.m);
    }
    const int64_t tiles =
        divide_up(size(block.rows), kTileRows) * divide_up(size(block.columns), plan_.kernel.width);
    lookahead.spread_over(tiles * (size(block.depth) / kStepsPerRound));
    return lookahead;
  }

  void multiply(const Box& block, const std::optional<Box>& next) {
    const bool first = block.depth.begin == whole_.depth.begin, last = block.depth.end == whole_.depth.end;
    const bool activates = args_.activation != Activation::none;
    const bool fused_relu = args_.activation == Activation::relu && args_.addend == nullptr;
    // Earlier blocks of k left their sum in c.
    const float* addend = !first ? args_.c : activates ? nullptr : args_.addend;
    const int64_t depth = size(block.depth), first_packed = first_packed_column(block);
    const int width = plan_.kernel.width;

    Lookahead lookahead = look_ahead(block, next);
    Tile tile{.a_rows = a_rows_,
              .c_rows = c_rows_,
              .depth = depth,
              .relu = last && fused_relu,
              .lookahead = &lookahead};
    for (int64_t row = block.rows.begin; row < block.rows.end; row += tile.rows) {
      const int64_t left = block.rows.end - row;
      tile.rows = plan_.pack_a ? static_cast<int>(std::min<int64_t>(left, kTileRows)) : next_tile_rows(left);
      tile.a = plan_.pack_a ? packed_a_ + (row - block.rows.begin) * depth : a_at(row, block.depth.begin);
      for (int64_t column = block.columns.begin; column < block.columns.end; column += width) {
        const bool packed = column >= first_packed;
        tile.b = packed ? packed_b_ + (column - first_packed) * depth : b_at(block.depth.begin, column);
        tile.steps = packed ? packed_steps_ : direct_steps_;
        tile.columns = static_cast<int>(std::min<int64_t>(width, block.columns.end - column));
        tile.c = args_.c + row * args_.n + column;
        tile.bias = first && args_.bias != nullptr ? args_.bias + column : nullptr;
        tile.addend = addend != nullptr ? addend + row * args_.n + column : nullptr;
        plan_.kernel.multiply(tile);
      }
      if (last && activates && !fused_relu) activate({row, row + tile.rows}, block.columns);
    }
  }

  void activate(Range rows, Range columns) const {
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const int64_t at = row * args_.n + columns.begin;
      activate_and_add(args_.c + at, size(columns), args_.activation,
                       args_.addend == nullptr ? nullptr : args_.addend + at);
    }
  }

  const Gemm& args_;
  const Plan& plan_;
  Box whole_;
  float* packed_a_;
  float* packed_b_;
  int64_t a_rows_[kTileRows], c_rows_[kTileRows];
  Step packed_steps_[kMostDepth], direct_steps_[kMostDepth];
};

// Each thread sums over its own values of k. The first writes to c, and the others' sums are added to that.
void multiply_split_by_depth(const Context& context, const Gemm& args, const Plan& plan, float* scratch) {
  const int64_t count = args.m * args.n, stride = round_up(count, 16);
  const bool activates = args.activation != Activation::none;
  const Scratch<> sums(context.memory, (plan.parts - 1) * stride);
  parallel_parts(plan.parts, [&](int part) {
    Gemm own = args;
    own.activation = Activation::none;
    if (part > 0 || activates) own.addend = nullptr;
    if (part > 0) {
      own.bias = nullptr;
      own.c = sums.data() + (part - 1) * stride;
    }
    Worker(own, plan, plan.share_of(args, part), scratch + part * (plan.a_floats + plan.b_floats)).run();
  });
  parallel_for(context, count, 2 * plan.parts, [&](int64_t begin, int64_t end) {
    for (int other = 0; other + 1 < plan.parts; ++other) {
      activate_and_add(args.c + begin, end - begin, Activation::none, sums.data() + other * stride + begin);
    }
    if (!activates) return;
    activate_and_add(args.c + begin, end - begin, args.activation,
                     args.addend == nullptr ? nullptr : args.addend + begin);
  });
}

}  // namespace

void gemm(const Context& context, const Gemm& args) {
  if (args.m == 0 || args.n == 0) return;
  if (args.transpose_b && !args.transpose_a && args.k >= 64 && (args.m <= 36 || args.n < 16)) {
    return gemm_by_dot_products(context, args);
  }

  const Plan plan = make_plan(context, args);
  const int64_t floats = plan.a_floats + plan.b_floats;
  const Scratch<> scratch(context.memory, plan.parts * floats);
  if (plan.split == Plan::Split::depth) return multiply_split_by_depth(context, args, plan, scratch.data());
  parallel_parts(plan.parts, [&](int part) {
    Worker(args, plan, plan.share_of(args, part), scratch.data() + part * floats).run();
  });
}

}  // namespace ringlet::cpu
