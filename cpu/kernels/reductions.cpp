// Sums and maxima along one axis, and the column sums that give a bias its gradient.
//
// A long axis is cut into pieces of a fixed length, whose totals are reduced in turn. So no chain of
// additions is long enough to lose digits, and the threads have no say in the result.
#define HWY_TARGET_INCLUDE "ringlet/cpu/kernels/reductions.cpp"
#include <hwy/foreach_target.h>

#include <limits>

#include <ringlet/cpu/kernels/functions-inl.hpp>
#include <ringlet/cpu/kernels/kernels.hpp>
#include <ringlet/cpu/kernels/loops-inl.hpp>

HWY_BEFORE_NAMESPACE();
namespace ringlet::cpu::HWY_NAMESPACE {
namespace {

using Kind = Reduce::Kind;

constexpr int64_t kRowPiece = 4096, kColumnPiece = 256;
constexpr int64_t kColumnsAtOnce = 2048;  // whose totals stay in the L1 cache

template <class T, Kind kKind>
struct Totals {
  static HWY_INLINE Vec of_nothing() {
    return splat(kKind == Kind::maximum ? -std::numeric_limits<float>::infinity() : 0);
  }
  static HWY_INLINE Vec join(Vec a, Vec b) {
    if (kKind != Kind::maximum) return a + b;
    return hn::IfThenElse(hn::Or(a < b, hn::IsNaN(b)), b, a);
  }
  static HWY_INLINE Vec add(Vec total, Vec x) {
    return kKind == Kind::sum_of_squares ? hn::MulAdd(x, x, total) : join(total, x);
  }

  // Four chains side by side hide the latency of an addition. The next row starts `gap` after this one's end.
  static float of_row(const T* x, int64_t length, int64_t gap) {
    Vec a = of_nothing(), b = a, c = a, d = a;
    int64_t i = 0;
    for (; i + 4 * kLanes <= length; i += 4 * kLanes) {
      const T* const soon = x + i + (i + kFloatsAhead < length ? 0 : gap);
      for (int line = 0; line < 4 * kLanes; line += kLineFloats) prefetch_ahead(soon + line);
      a = add(a, load(x + i));
      b = add(b, load(x + i + kLanes));
      c = add(c, load(x + i + 2 * kLanes));
      d = add(d, load(x + i + 3 * kLanes));
    }
    for_each_vector(i, length,
                    [&](int64_t at, auto lanes) { a = lanes.select(add(a, lanes.load(x + at)), a); });
    const Vec total = join(join(a, b), join(c, d));
    return kKind == Kind::maximum && hn::AllFalse(kFloats, hn::IsNaN(total)) ? max_of_lanes(total)
                                                                             : sum_of_lanes(total);
  }

  static void of_columns(const T* x, int64_t rows, int64_t pitch, int64_t columns, float scale, float* out) {
    float totals[kColumnsAtOnce];
    for (int64_t i = 0; i < columns; i += kLanes) store(of_nothing(), totals + i);
    // Long rows are fetched a little further along, and near their ends the next rows' starts.
    const int64_t reach = columns > kFloatsAhead ? kFloatsAhead : std::max(kRowsAtOnce * pitch, kFloatsAhead);
    const int64_t jump = columns > kFloatsAhead ? kRowsAtOnce * pitch - columns : 0;
    for (int64_t first = 0; first < rows; first += kRowsAtOnce) {
      const int64_t last = std::min(rows, first + kRowsAtOnce);
      for_each_vector(0, columns, [&](int64_t i, auto lanes) {
        Vec total = of_nothing();
        const int64_t soon = reach + (i + reach < columns ? 0 : jump);
        for (int64_t row = first; row < last; ++row) {
          __builtin_prefetch(x + row * pitch + i + soon);
          total = add(total, lanes.load(x + row * pitch + i));
        }
        store(join(load(totals + i), total), totals + i);
      });
    }
    for_each_vector(0, columns,
                    [&](int64_t i, auto lanes) { lanes.store(load(totals + i) * splat(scale), out + i); });
  }

  // out is [outer, pieces, inner].
  static void of_pieces(const Context& context, const Reduce& args, int64_t piece, int64_t pieces) {
    const int64_t blocks = divide_up(args.inner, kColumnsAtOnce);
    const int64_t work = (1 + std::min(args.length, piece)) * std::min(args.inner, kColumnsAtOnce);
    parallel_for(context, args.outer * pieces * blocks, work, [&](int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t line = task / blocks, column = task % blocks * kColumnsAtOnce,
                      first = line % pieces * piece;
        const T* x = args.x.as<T>() + line / pieces * args.outer_stride + first * args.stride + column;
        const int64_t length = std::min(piece, args.length - first);
        if (args.inner == 1) {
          const int64_t gap = first + length == args.length ? args.outer_stride - args.length : 0;
          args.out[line] = of_row(x, length, gap) * args.scale;
        } else {
          of_columns(x, length, args.stride, std::min(kColumnsAtOnce, args.inner - column), args.scale,
                     args.out + line * args.inner + column);
        }
      }
    });
  }
};

void reduce(const Context& context, const Reduce& args) {
  const auto of_pieces = with_type(args.x.dtype, [&]<class T>() {
    return args.kind == Kind::sum       ? Totals<T, Kind::sum>::of_pieces
           : args.kind == Kind::maximum ? Totals<T, Kind::maximum>::of_pieces
                                        : Totals<T, Kind::sum_of_squares>::of_pieces;
  });
  const int64_t piece = args.inner == 1 ? kRowPiece : kColumnPiece, pieces = divide_up(args.length, piece);
  if (pieces <= 1) return of_pieces(context, args, piece, 1);
  const Scratch<> totals(context.memory, args.outer * pieces * args.inner);
  of_pieces(context, args.into_pieces(totals.data()), piece, pieces);
  reduce(context, args.of_pieces(totals.data(), pieces));
}

HWY_NOINLINE Vec through_curve(Activation activation, Vec kept, Vec dy) {
  if (activation == Activation::gelu) return functions::through_gelu(kept, dy).v;
  if (activation == Activation::gelu_tanh) return functions::through_gelu_tanh(kept, dy).v;
  return functions::through_sigmoid(kept, dy).v;
}

template <class T>
void bias_backward_as(const Context& context, const T* dy, Activation activation, const T* kept, T* dz,
                      float* dbias, int64_t rows, int64_t columns) {
  const bool activates = activation != Activation::none;
  if (dbias == nullptr) {
    if (!activates) return;
    return kernels::map(context, Map::over_row(rows * columns, dz, gradient_of(formula_of(activation)),
                                               Strided::row(kept), {}, Strided::row(dy)));
  }
  const auto terms = [=](int64_t row, int64_t column, auto lanes, Vec* sums) {
    const int64_t i = row * columns + column;
    Vec gradient = lanes.load(dy + i);
    if (activates) {
      const Vec at = lanes.load(kept + i);
      gradient = activation == Activation::relu ? functions::through_relu(at, gradient).v
                                                : through_curve(activation, at, gradient);
      lanes.store(gradient, dz + i);
    }
    sums[0] += gradient;
  };
  sum_columns<1>(context, rows, columns, activates ? 3 : 1, terms,
                 [=](int64_t column, auto totals) { dbias[column] = static_cast<float>(totals[0]); });
}

void bias_backward(const Context& context, ConstReals dy, Activation activation, ConstReals kept, Reals dz,
                   float* dbias, int64_t rows, int64_t columns) {
  with_type(dy.dtype, [&]<class T>() {
    bias_backward_as<T>(context, dy.as<T>(), activation, kept.as<T>(), dz.as<T>(), dbias, rows, columns);
  });
}

}  // namespace
}  // namespace ringlet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ringlet::cpu::kernels {
RINGLET_EXPORT_KERNEL(reduce);
RINGLET_EXPORT_KERNEL(bias_backward);
}  // namespace ringlet::cpu::kernels
#endif
