// GEMM with coalesced loads: neighbouring threads take neighbouring columns.
//
// A warp now reads one element of a, which is broadcast, and 32 adjacent elements of b, which fill 4 sectors.
// Nothing else differs from the naive rung. (A transposed b undoes the gain; the next rungs mend that.)
#include <ringlet/cuda/kernels/rung.cuh>

namespace ringlet::RINGLET_GPU {
namespace {

__global__ void coalesced_product(Gemm args) {
  const int64_t row = grid_thread() / args.n;
  const int64_t column = grid_thread() % args.n;
  if (row >= args.m) return;
  float sum = 0;
#pragma unroll 8
  for (int64_t depth = 0; depth < args.k; ++depth) sum += a_at(args, row, depth) * b_at(args, depth, column);
  store_result(args, row, column, sum);
}

void run(const Context& context, const Gemm& args) {
  launch_one_each(context, args.m * args.n, coalesced_product, args);
}

// A tiny product with short sums is over before a tiled kernel has filled its pipeline.
bool suits(const Context&, const Gemm& args) {
  return args.k <= (args.transpose_b ? 16 : 64) && args.m * args.n <= (1 << 19) / (args.k + 1);
}

}  // namespace

Rung<Gemm> gemm_coalesced() { return {.name = "coalesced", .run = run, .suits = suits}; }

}  // namespace ringlet::RINGLET_GPU
