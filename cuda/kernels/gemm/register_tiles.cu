// GEMM in registers: each thread keeps 8 × 8 results, and every load is 16 bytes wide.
//
// One step of k takes 8 values of a and 8 of b, in four loads from shared memory, and does 64 multiply-adds
// with them. Arithmetic is now most of the work. What is left is the wait for each pair of tiles to arrive.
#include <ringlet/cuda/kernels/rung.cuh>

namespace ringlet::RINGLET_GPU {
namespace {

constexpr int kSide = 128, kDepth = 8, kThreads = 256;

// Either operand, with k as its slow index. The padding keeps the transposing stores in different banks.
using SharedTile = float[kDepth][kSide + 4];

// line[start] to line[start + 3], with zeros from `length` on.
__device__ __forceinline__ float4 fetch(const float* line, int start, int length) {
  if (start + 4 <= length && aligned_to_16(line + start)) return load_quad(line + start);
  const auto element = [&](int i) { return start + i < length ? line[start + i] : 0.0F; };
  return {element(0), element(1), element(2), element(3)};
}

// Each thread copies four elements. `operand` is [rows, k] if it runs `along_depth`, and else [k, rows].
__device__ __forceinline__ void copy_tile(SharedTile& tile, const float* operand, bool along_depth, int rows,
                                          int k, int top, int start) {
  if (along_depth) {
    const int row = threadIdx.x / 2, depth = threadIdx.x % 2 * 4;
    const float4 quad = fetch(operand + int64_t{top + row} * k, start + depth, top + row < rows ? k : 0);
    tile[depth][row] = quad.x;
    tile[depth + 1][row] = quad.y;
    tile[depth + 2][row] = quad.z;
    tile[depth + 3][row] = quad.w;
  } else {
    const int row = threadIdx.x % 32 * 4, depth = threadIdx.x / 32;
    const float* line = operand + int64_t{start + depth} * rows;
    store_quad(&tile[depth][row], fetch(line, top + row, start + depth < k ? rows : 0));
  }
}

// A thread's 8 rows (or columns) are two runs of 4, half a tile apart, so neighbours read adjacent quads.
__device__ __forceinline__ unsigned place(unsigned thread, int i) {
  return i / 4 * (kSide / 2) + thread * 4 + i % 4;
}

__device__ __forceinline__ void read_eight(const float* line, unsigned thread, float (&values)[8]) {
#pragma unroll
  for (int i = 0; i < 8; i += 4) {
    const float4 quad = load_quad(line + place(thread, i));
    values[i] = quad.x, values[i + 1] = quad.y, values[i + 2] = quad.z, values[i + 3] = quad.w;
  }
}

// One copy of the epilogue's code serves all 64 results.
__device__ __attribute__((noinline)) void store_if_inside(const Gemm& args, int row, int column, float sum) {
  if (row < args.m && column < args.n) store_result(args, row, column, sum);
}

__global__ void __launch_bounds__(kThreads, 2) register_tile_product(const __grid_constant__ Gemm args) {
  __shared__ __align__(16) SharedTile a_tile, b_tile;
  const auto m = static_cast<int>(args.m), n = static_cast<int>(args.n), k = static_cast<int>(args.k);
  const int top = blockIdx.x / ceil_div(n, kSide) * kSide;
  const int left = blockIdx.x % ceil_div(n, kSide) * kSide;
  const unsigned x = threadIdx.x % 16, y = threadIdx.x / 16;

  float sums[8][8] = {};
  for (int start = 0; start < k; start += kDepth) {
    copy_tile(a_tile, args.a, !args.transpose_a, m, k, top, start);
    copy_tile(b_tile, args.b, args.transpose_b, n, k, left, start);
    __syncthreads();
#pragma unroll
    for (int depth = 0; depth < kDepth; ++depth) {
      float a[8], b[8];
      read_eight(a_tile[depth], y, a);
      read_eight(b_tile[depth], x, b);
#pragma unroll
      for (int i = 0; i < 64; ++i) sums[i / 8][i % 8] += a[i / 8] * b[i % 8];
    }
    __syncthreads();
  }
#pragma unroll
  for (int i = 0; i < 64; ++i) {
    store_if_inside(args, top + place(y, i / 8), left + place(x, i % 8), sums[i / 8][i % 8]);
  }
}

void run(const Context& context, const Gemm& args) {
  launch(register_tile_product, ceil_div(args.m, kSide) * ceil_div(args.n, kSide), kThreads, 0,
         context.stream, args);
}

}  // namespace

Rung<Gemm> gemm_register_tiles() { return {.name = "register_tiles", .run = run}; }

}  // namespace ringlet::RINGLET_GPU
