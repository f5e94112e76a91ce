// Exercise: a rung between `coalesced` and `shared_tiles`. Build and run exercise_rung to check it.
//
// In cuda/kernels/gemm/coalesced.cu each thread computes one result, so each value of b is loaded once for
// every row of c. Here a thread owns four results, one above the other. It can load a value of b once, keep
// it in a register, and use it four times.
//
// So far the kernel computes only the first of the four. Compute them all, and move at most half the bytes
// that `coalesced` moves. The number of rows need not be a multiple of four.
#include <ringlet/cuda/kernels/rung.cuh>

namespace ringlet::RINGLET_GPU {
namespace {

constexpr int kRows = 4;

__global__ void four_rows(Gemm args) {
  const int64_t top = grid_thread() / args.n * kRows, column = grid_thread() % args.n;
  if (top >= args.m) return;
  float sum = 0;
  for (int64_t depth = 0; depth < args.k; ++depth) sum += a_at(args, top, depth) * b_at(args, depth, column);
  store_result(args, top, column, sum);
}

void run(const Context& context, const Gemm& args) {
  launch_one_each(context, ceil_div(args.m, kRows) * args.n, four_rows, args);
}

const bool added = add_rung<Gemm>({.name = "four_rows", .run = run});

}  // namespace
}  // namespace ringlet::RINGLET_GPU
