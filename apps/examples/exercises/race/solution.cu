// A solution of exercise.cu. `+=` is a load, an addition and a store, and another block's store can fall
// between them. atomicAdd does all three at once. The four shares still arrive in any order, so the last bits
// can differ from run to run, which is why Ringlet's own kernels do not use it.
#include <ringlet/cuda/kernels/rung.cuh>

namespace ringlet::RINGLET_GPU {
namespace {

constexpr int kSlices = 4;

// blockIdx.y is the slice.
__global__ void add_slice(Gemm args) {
  const int64_t row = grid_thread() / args.n, column = grid_thread() % args.n;
  if (row >= args.m) return;
  float sum = 0;
  for (int64_t depth = blockIdx.y; depth < args.k; depth += kSlices) {
    sum += a_at(args, row, depth) * b_at(args, depth, column);
  }
  atomicAdd(&args.c[row * args.n + column], sum);
}

void run(const Context& context, const Gemm& args) {
  context.backend.fill(args.c, args.m * args.n, 0);
  const dim3 grid(ceil_div(args.m * args.n, kBlockThreads), kSlices);
  launch(add_slice, grid, kBlockThreads, 0, context.stream, args);
}

const bool added = add_rung<Gemm>({.name = "four_slices", .run = run});

}  // namespace
}  // namespace ringlet::RINGLET_GPU
