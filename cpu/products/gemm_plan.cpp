#include <ringlet/cpu/products/gemm_plan.hpp>

namespace ringlet::cpu {
namespace {

// Rows of up to this many floats lie so close together that the tile reads them well as they are.
constexpr int64_t kShortRow = 64;
// Addresses this many floats apart share a set of the first-level cache.
constexpr int64_t kCacheWayFloats = 1024;

// Threads that split the rows each read all of b, and those that split the columns all of a. Those that split
// k share nothing, but must add up their results.
GemmPlan::Split choose_split(const Gemm& args, int64_t parts, int64_t width) {
  const bool long_sum = args.k >= 16 * parts * std::min(args.m, args.n);
  if (parts > 1 && long_sum && args.m * args.n <= 2 * kBlockFloats) return GemmPlan::Split::depth;
  const bool wide = args.transpose_a ? args.n > args.m : 2 * args.n > args.m;
  return wide && args.n >= parts * width ? GemmPlan::Split::columns : GemmPlan::Split::rows;
}

}  // namespace

GemmPlan::GemmPlan(const Context& context, const PitchedGemm& args, bool is_shared) {
  const int64_t m = args.m;
  const int64_t n = args.n;
  const int64_t k = args.k;
  if (is_shared) parts = threads_for(context, std::max(m, n), std::min(m, n) * (1 + k / 8) + k);
  split = choose_split(args, parts, kernel.width);
  const int64_t rows = split == Split::rows ? divide_up(m, parts) + kTileRows : m;
  const int64_t columns = split == Split::columns ? round_up(divide_up(n, parts), kernel.lanes) : n;
  const int64_t depth = split == Split::depth ? divide_up(k, parts) : k;

  const bool few_rows = m <= kFewRows && !args.transpose_b;
  // A plain a is read well as it lies, unless all the rows of a tile would compete for one set.
  pack_a = args.transpose_a ? m > kShortRow && n >= kShortRow
                            : args.a_pitch % kCacheWayFloats == 0 && columns >= 256 && !few_rows;
  // A plain b is copied if enough rows of a pass over it. Short rows of b gain less, so they need more.
  pack_b = args.transpose_b || pack_a || m > (n > kShortRow ? 2 * kTileRows : kShortRow);

  // Deep blocks visit c least often. But what is read across its rows must stay in the first-level cache.
  int64_t most_depth = kMostDepth;
  if (args.transpose_a && k > kMostDepth) most_depth = pack_a ? 256 : 128;
  // Few rows only wait for b, which arrives fastest in whole rows.
  if (few_rows && n > 2 * kShortRow) most_depth = 32;
  block_depth = block_size(depth, most_depth);
  block_columns = block_size(columns, kBlockFloats / block_depth, kernel.width);
  block_rows = pack_a ? block_size(rows, 1024, kTileRows) : rows;

  a_pitch = args.transpose_a ? block_depth : staggered(block_depth);
  if (pack_a) a_floats = round_up(block_rows * a_pitch, kLineFloats);
  // Even when b is read as it lies, a panel that ends in a partial vector is packed.
  const int64_t packed_columns = pack_b ? block_columns : n % kernel.lanes == 0 ? 0 : kernel.width;
  panel_floats = staggered(block_depth * kernel.width);
  b_floats = packed_columns / kernel.width * panel_floats;
}

Box GemmPlan::share_of(const Gemm& args, int part) const {
  Box box{{0, args.m}, {0, args.n}, {0, args.k}};
  if (split == Split::rows) box.rows = share_in_units(args.m, kTileRows, part, parts);
  if (split == Split::columns) box.columns = share_in_units(args.n, kernel.lanes, part, parts);
  if (split == Split::depth) box.depth = share(args.k, part, parts);
  return box;
}

}  // namespace ringlet::cpu
