// GEMM with two sums a thread, so that one multiply-add need not wait for the one before.
#include <ringlet/cuda/kernels/rung.cuh>

namespace ringlet::RINGLET_GPU {
namespace {

__global__ void two_sums(Gemm args) {
  const int64_t row = grid_thread() / args.n, column = grid_thread() % args.n;
  if (row >= args.m) return;
  float even = 0, odd = 0;
  for (int64_t k = 0; k < args.k; k += 2) {
    even += a_at(args, row, k) * b_at(args, k, column);
    odd += a_at(args, row, k + 1) * b_at(args, k + 1, column);
  }
  store_result(args, row, column, even + odd);
}

void run(const Context& context, const Gemm& args) {
  launch(two_sums, ceil_div(args.m * args.n, 256), 256, 0, context.stream, args);
}

bool accepts(const Gemm& args) { return args.k % 2 == 0; }

const bool added = add_rung<Gemm>({.name = "two_sums", .run = run, .accepts = accepts});

}  // namespace
}  // namespace ringlet::RINGLET_GPU
