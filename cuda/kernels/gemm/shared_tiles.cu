// GEMM through shared memory: a block copies a 32 × 32 tile of each operand, and uses each element 32 times.
//
// Global traffic falls 32-fold. The copy is coalesced however an operand is stored, since the threads may
// fetch a tile in any order. What limits it now is shared memory: two loads for each multiply-add.
#include <ringlet/cuda/kernels/rung.cuh>

namespace ringlet::RINGLET_GPU {
namespace {

constexpr int kSide = 32;

__global__ void __launch_bounds__(kSide* kSide) shared_tile_product(Gemm args) {
  // Shared memory has 32 banks of one word. The extra column spreads a column of the tile over all of them.
  __shared__ float a_tile[kSide][kSide + 1], b_tile[kSide][kSide + 1];
  const int64_t top = blockIdx.x / ceil_div(args.n, kSide) * kSide;
  const int64_t left = blockIdx.x % ceil_div(args.n, kSide) * kSide;
  const unsigned x = threadIdx.x, y = threadIdx.y;
  // The element of each tile that this thread fetches: x runs along the direction that is adjacent in memory.
  const unsigned a_row = args.transpose_a ? x : y, a_depth = args.transpose_a ? y : x;
  const unsigned b_depth = args.transpose_b ? x : y, b_column = args.transpose_b ? y : x;

  float sum = 0;
  for (int64_t start = 0; start < args.k; start += kSide) {
    const bool in_a = top + a_row < args.m && start + a_depth < args.k;
    const bool in_b = start + b_depth < args.k && left + b_column < args.n;
    a_tile[a_row][a_depth] = in_a ? a_at(args, top + a_row, start + a_depth) : 0;
    b_tile[b_depth][b_column] = in_b ? b_at(args, start + b_depth, left + b_column) : 0;
    __syncthreads();  // the tiles are complete
#pragma unroll
    for (int depth = 0; depth < kSide; ++depth) sum += a_tile[y][depth] * b_tile[depth][x];
    __syncthreads();  // and may be overwritten
  }
  if (top + y < args.m && left + x < args.n) store_result(args, top + y, left + x, sum);
}

void run(const Context& context, const Gemm& args) {
  launch(shared_tile_product, ceil_div(args.m, kSide) * ceil_div(args.n, kSide), dim3(kSide, kSide), 0,
         context.stream, args);
}

}  // namespace

Rung<Gemm> gemm_shared_tiles() { return {.name = "shared_tiles", .run = run}; }

}  // namespace ringlet::RINGLET_GPU
