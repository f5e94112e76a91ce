// A solution of exercise.cu: each value of b is loaded once for four results.
#include <ringlet/cuda/kernels/rung.cuh>

namespace ringlet::RINGLET_GPU {
namespace {

constexpr int kRows = 4;

__global__ void four_rows(Gemm args) {
  const int64_t top = grid_thread() / args.n * kRows, column = grid_thread() % args.n;
  if (top >= args.m) return;
  float sums[kRows] = {};
  for (int64_t depth = 0; depth < args.k; ++depth) {
    const float b = b_at(args, depth, column);
    for (int i = 0; i < kRows; ++i) {
      if (top + i < args.m) sums[i] += a_at(args, top + i, depth) * b;
    }
  }
  for (int i = 0; i < kRows; ++i) {
    if (top + i < args.m) store_result(args, top + i, column, sums[i]);
  }
}

void run(const Context& context, const Gemm& args) {
  launch_one_each(context, ceil_div(args.m, kRows) * args.n, four_rows, args);
}

const bool added = add_rung<Gemm>({.name = "four_rows", .run = run});

}  // namespace
}  // namespace ringlet::RINGLET_GPU
