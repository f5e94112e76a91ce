// GEMM, the definition: each thread computes one element of c.
//
// Neighbouring threads take neighbouring rows, whose elements lie a whole row apart in memory. Memory moves
// in sectors of 32 bytes, so a warp's load of a fetches 32 sectors and uses 4 bytes of each.
#include <ringlet/cuda/kernels/rung.cuh>

namespace ringlet::RINGLET_GPU {
namespace {

__global__ void naive_product(Gemm args) {
  const int64_t row = grid_thread() % args.m;
  const int64_t column = grid_thread() / args.m;
  if (column >= args.n) return;
  float sum = 0;
  for (int64_t depth = 0; depth < args.k; ++depth) sum += a_at(args, row, depth) * b_at(args, depth, column);
  store_result(args, row, column, sum);
}

void run(const Context& context, const Gemm& args) {
  launch_one_each(context, args.m * args.n, naive_product, args);
}

}  // namespace

Rung<Gemm> gemm_naive() { return {.name = "naive", .run = run}; }

}  // namespace ringlet::RINGLET_GPU
