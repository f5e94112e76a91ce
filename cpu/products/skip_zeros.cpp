// The tile's steps are a list, so a strip can leave out each k at which all of its rows are zero. Only terms
// that are exactly zero are dropped.
//
// In a layer's forward pass the inputs are a. In its weight gradient they are b, and then this computes
// cᵀ = bᵀ · aᵀ and turns it round.
#include <ringlet/cpu/products/skip_zeros.hpp>

#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include <ringlet/core/scratch.hpp>
#include <ringlet/cpu/kernels/kernels.hpp>
#include <ringlet/cpu/products/gemm_plan.hpp>
#include <ringlet/cpu/products/pack.hpp>

namespace ringlet::cpu {
namespace {

// The rows of cᵀ that are turned round together: whole tiles, and whole cache lines of c.
constexpr int64_t kTurnedRows = 48;

// A matrix of [rows, k], however it is stored.
struct Operand {
  const float* data;
  int64_t rows, row_step, k_step;

  bool blank(Range strip, int64_t k) const {
    const float* column = data + k * k_step;
    uint32_t bits = 0;
#pragma GCC unroll 6
    for (int i = 0; i < kTileRows; ++i) {
      bits |= std::bit_cast<uint32_t>(column[std::min(strip.begin + i, strip.end - 1) * row_step]);
    }
    return bits == 0;
  }

  int64_t strips() const { return divide_up(rows, kTileRows); }
  Range strip(int64_t index) const { return block_at(index * kTileRows, kTileRows, {0, rows}); }
};

// The bits that are set in any first and in any second float of `kPairs` pairs, `step` apart.
template <int kPairs>
std::array<uint32_t, 2> bits_of_pairs(const float* first, int64_t step) {
  uint64_t bits = 0;
#pragma GCC unroll 6
  for (int i = 0; i < kPairs; ++i) {
    uint64_t pair = 0;
    std::memcpy(&pair, first + i * step, sizeof pair);
    bits |= pair;
  }
  return std::bit_cast<std::array<uint32_t, 2>>(bits);
}

// Judges by a sample, so that a dense matrix costs next to nothing.
bool has_blanks(const Operand& operand, int64_t depth) {
  constexpr int64_t kSamples = 128;
  constexpr int64_t kScatter = 49;  // with it the samples cover the matrix evenly
  int64_t blanks = 0;
  for (int64_t i = 0; i < kSamples; ++i) {
    const Range strip = operand.strip(i * operand.strips() / kSamples);
    blanks += operand.blank(strip, i * kScatter % kSamples * depth / kSamples) ? 1 : 0;
    if (i == kSamples / 4 && blanks == 0) return false;
  }
  return 3 * blanks >= kSamples;
}

// Zero times infinity is NaN, so such a term may not be dropped.
bool is_finite(const Context& context, const float* data, int64_t count) {
  float total = 0;
  kernels::reduce(context, {.x = data, .out = &total, .length = count});
  return std::isfinite(total);
}

class SparseProduct {
 public:
  SparseProduct(const Context& context, const Gemm& args, const Operand& sparse, const Operand& dense,
                bool turned)
      : args_(args),
        sparse_(sparse),
        dense_(dense),
        turned_(turned),
        parts_(threads_for(context, dense.rows / kernel_.width, kernel_.width * sparse.rows * args.k / 16)),
        block_columns_(block_size(divide_up(dense.rows, parts_), kBlockFloats / args.k, kernel_.width)),
        panel_floats_(staggered(args.k * kernel_.width)),
        packed_floats_(block_columns_ / kernel_.width * panel_floats_),
        c_pitch_(turned ? staggered(block_columns_) : args.n),
        part_floats_(packed_floats_ + (turned ? kTurnedRows * c_pitch_ : 0)),
        steps_(context.memory, sparse.strips() * args.k),
        depths_(context.memory, sparse.strips()),
        scratch_(context.memory, parts_ * part_floats_) {}

  void run() const {
    parallel_parts(parts_, [&](int part) {
      const Range strips = share(sparse_.strips(), part, parts_);
      for (int64_t index = strips.begin; index < strips.end; ++index) list_steps(index);
    });
    parallel_parts(parts_, [&](int part) {
      const Range columns = share_in_units(dense_.rows, kernel_.width, part, parts_);
      for (int64_t first = columns.begin; first < columns.end; first += block_columns_) {
        multiply(block_at(first, block_columns_, columns), scratch_.data() + part * part_floats_);
      }
    });
  }

 private:
  void list_steps(int64_t index) const {
    // Copies, which the stores below cannot change, stay in registers.
    const Operand sparse = sparse_;
    const int64_t depth = args_.k;
    const int64_t width = kernel_.width;
    Step* steps = steps_.data() + index * depth;
    int64_t kept = 0;
    const auto add = [&](int64_t k, bool is_blank) {
      steps[kept] = {k * sparse.k_step, k * width};
      kept += is_blank ? 0 : 1;
    };
    // Neighbours in memory are read in pairs: two values of k, or two rows.
    const Range strip = sparse.strip(index);
    const float* const first = sparse.data + strip.begin * sparse.row_step;
    static_assert(kTileRows % 2 == 0);
    int64_t k = 0;
    if (size(strip) == kTileRows && sparse.k_step == 1) {
      for (; k + 1 < depth; k += 2) {
        const auto [even, odd] = bits_of_pairs<kTileRows>(first + k, sparse.row_step);
        add(k, even == 0);
        add(k + 1, odd == 0);
      }
    } else if (size(strip) == kTileRows && sparse.row_step == 1) {
      for (; k < depth; ++k) {
        const auto [even, odd] = bits_of_pairs<kTileRows / 2>(first + k * sparse.k_step, 2);
        add(k, (even | odd) == 0);
      }
    }
    for (; k < depth; ++k) add(k, sparse.blank(strip, k));
    depths_.data()[index] = kept;
  }

  void multiply(Range columns, float* packed) const {
    const bool across = dense_.k_step == 1;
    const auto pack = across ? pack_panels_transposed : pack_panels;
    pack(dense_.data + columns.begin * dense_.row_step, across ? dense_.row_step : dense_.k_step, args_.k,
         size(columns), {packed, kernel_.width, panel_floats_});

    int64_t a_rows[kTileRows];
    int64_t c_rows[kTileRows];
    for (int i = 0; i < kTileRows; ++i) {
      a_rows[i] = i * sparse_.row_step;
      c_rows[i] = i * c_pitch_;
    }
    float* const waiting = packed + packed_floats_;
    for (int64_t index = 0; index < sparse_.strips(); ++index) {
      const Range rows = sparse_.strip(index);
      const int64_t rows_waiting = rows.begin % kTurnedRows;
      kernel_.multiply(
          {.a = sparse_.data + rows.begin * sparse_.row_step,
           .b = packed,
           .b_stride = panel_floats_,
           .c = turned_ ? waiting + rows_waiting * c_pitch_ : args_.c + rows.begin * c_pitch_ + columns.begin,
           .a_rows = a_rows,
           .c_rows = c_rows,
           .steps = {steps_.data() + index * args_.k, static_cast<size_t>(depths_.data()[index])},
           .rows = static_cast<int>(size(rows)),
           .columns = size(columns),
           .bias = args_.bias == nullptr ? nullptr : args_.bias + columns.begin,
           .relu = args_.activation == Activation::relu});
      if (turned_ && (rows.end % kTurnedRows == 0 || rows.end == sparse_.rows)) {
        transpose_block(waiting, c_pitch_, rows_waiting + size(rows), size(columns),
                        args_.c + columns.begin * args_.n + rows.begin - rows_waiting, args_.n);
      }
    }
  }

  const Gemm& args_;
  TileKernel kernel_ = tile_kernel();
  Operand sparse_, dense_;
  bool turned_;
  int parts_;
  int64_t block_columns_, panel_floats_, packed_floats_, c_pitch_, part_floats_;
  Scratch<Step> steps_;      // room for all k of each strip
  Scratch<int64_t> depths_;  // how many of them it kept
  Scratch<> scratch_;
};

}  // namespace

bool gemm_by_skipping_zeros(const Context& context, const Gemm& args) {
  // A smaller product would not repay the lists, and those of a larger one would not stay in the cache.
  constexpr int64_t kLeast = 64;
  if (std::min({args.m, args.n, args.k}) < kLeast || args.k > GemmPlan::kMostDepth) return false;
  const bool turned = args.transpose_a;
  const bool fuses = args.activation == Activation::none || args.activation == Activation::relu;
  if (!fuses || args.addend != nullptr || (turned && args.bias != nullptr)) return false;

  const Operand a =
      args.transpose_a ? Operand{args.a, args.m, 1, args.m} : Operand{args.a, args.m, args.k, 1};
  const Operand b =
      args.transpose_b ? Operand{args.b, args.n, args.k, 1} : Operand{args.b, args.n, 1, args.n};
  const Operand& sparse = turned ? b : a;
  const Operand& dense = turned ? a : b;
  if (comes_from_memory(sparse.rows * args.k) || !has_blanks(sparse, args.k)) return false;
  if (!is_finite(context, dense.data, dense.rows * args.k)) return false;
  SparseProduct(context, args, sparse, dense, turned).run();
  return true;
}

}  // namespace ringlet::cpu
