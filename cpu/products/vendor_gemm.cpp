// The matrix product by Eigen, to compare the hand-written one with.
#define EIGEN_DONT_PARALLELIZE  // the threads are ours
#include <Eigen/Core>

#include <ringlet/cpu/products/products.hpp>
#include <ringlet/cpu/products/tile.hpp>

namespace ringlet::cpu {
namespace {

using Matrix = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using Input = Eigen::Map<const Matrix>;

template <class A, class B>
void multiply_part(const Gemm& args, const A& a, const B& b, Range rows, Range columns) {
  const int64_t height = rows.end - rows.begin, width = columns.end - columns.begin;
  const bool activates = args.activation != Activation::none;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    for (int64_t column = columns.begin; column < columns.end; ++column) {
      const int64_t at = row * args.n + column;
      const float addend = args.addend != nullptr && !activates ? args.addend[at] : 0.0F;
      args.c[at] = addend + (args.bias != nullptr ? args.bias[column] : 0.0F);
    }
  }
  Eigen::Map<Matrix> c(args.c, args.m, args.n);
  c.block(rows.begin, columns.begin, height, width).noalias() +=
      a.middleRows(rows.begin, height) * b.middleCols(columns.begin, width);
  if (!activates) return;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const int64_t at = row * args.n + columns.begin;
    activate_and_add(args.c + at, width, args.activation,
                     args.addend == nullptr ? nullptr : args.addend + at);
  }
}

}  // namespace

void vendor_gemm(const Context& context, const Gemm& args) {
  if (args.m == 0 || args.n == 0) return;
  const Input a = args.transpose_a ? Input(args.a, args.k, args.m) : Input(args.a, args.m, args.k);
  const Input b = args.transpose_b ? Input(args.b, args.n, args.k) : Input(args.b, args.k, args.n);
  const int64_t work_per_line = std::min(args.m, args.n) * (1 + args.k / 8);
  parallel_for(context, std::max(args.m, args.n), work_per_line, [&](int64_t begin, int64_t end) {
    const Range rows = args.m >= args.n ? Range{begin, end} : Range{0, args.m};
    const Range columns = args.m >= args.n ? Range{0, args.n} : Range{begin, end};
    if (args.transpose_a && args.transpose_b) {
      return multiply_part(args, a.transpose(), b.transpose(), rows, columns);
    }
    if (args.transpose_a) return multiply_part(args, a.transpose(), b, rows, columns);
    if (args.transpose_b) return multiply_part(args, a, b.transpose(), rows, columns);
    multiply_part(args, a, b, rows, columns);
  });
}

}  // namespace ringlet::cpu
