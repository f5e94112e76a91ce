// Exercise: find the race. Build and run exercise_race to check it.
//
// This is split-K at its plainest: four blocks each take a quarter of every sum. Run one block after another,
// it gives the right answer. On a GPU it is wrong now and then.
//
// Say which two threads collide before you run it. Then mend it, and keep the four slices. There is a
// one-line way, and there is the way of cuda/kernels/gemm/split_k.cu, which gives the same bytes on every
// run.
#include <ringlet/core/scratch.hpp>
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
  args.c[row * args.n + column] += sum;
}

void run(const Context& context, const Gemm& args) {
  context.backend.fill(args.c, args.m * args.n, 0);
  const dim3 grid(ceil_div(args.m * args.n, kBlockThreads), kSlices);
  launch(add_slice, grid, kBlockThreads, 0, context.stream, args);
}

const bool added = add_rung<Gemm>({.name = "four_slices", .run = run});

}  // namespace
}  // namespace ringlet::RINGLET_GPU
