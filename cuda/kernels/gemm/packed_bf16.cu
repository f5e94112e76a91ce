// GEMM with operands that are BF16 in memory: half the bytes for each multiply-add.
//
// A first pass rounds each operand once, and packs it so that it runs along k in aligned rows, whatever its
// shape was. The product then needs no conversions. ldmatrix hands each lane its part of four 8 × 8 matrices
// in one instruction, and the tile grows to 128 × 256 where shared memory allows.
//
// To the pipeline, a pair of bf16 values is one float, which it only copies.
#include <ringlet/cuda/kernels/gemm/problems.cuh>

namespace ringlet::RINGLET_GPU {
namespace {

// ---- Packing

constexpr int kPackRows = 32, kPackDepth = 64, kPackWarps = 8;

// `from` is [rows, k] if it runs `along_depth`, and else [k, rows]. Passing through shared memory lets both
// the reads and the writes be coalesced.
__global__ void __launch_bounds__(kPackWarps* kWarpSize)
    pack_rows(const float* from, bool along_depth, int64_t rows, int64_t k, uint32_t* pairs) {
  __shared__ float even[kPackRows][kWarpSize + 1], odd[kPackRows][kWarpSize + 1];
  const int64_t top = blockIdx.x / ceil_div(k, kPackDepth) * kPackRows;
  const int64_t start = blockIdx.x % ceil_div(k, kPackDepth) * kPackDepth;
#pragma unroll
  for (unsigned turn = 0; turn < kWarpSize; turn += kPackWarps) {
    const unsigned line = turn + threadIdx.y;
    const unsigned row = along_depth ? line : threadIdx.x, pair = along_depth ? threadIdx.x : line;
    const auto element = [&](int64_t depth) {
      if (top + row >= rows || depth >= k) return 0.0F;
      return from[along_depth ? (top + row) * k + depth : depth * rows + top + row];
    };
    even[row][pair] = element(start + 2 * pair);
    odd[row][pair] = element(start + 2 * pair + 1);
  }
  __syncthreads();
  const int64_t pitch = packed_length(k) / 2, pair = start / 2 + threadIdx.x;
  for (unsigned row = threadIdx.y; row < kPackRows && top + row < rows && pair < pitch; row += kPackWarps) {
    pairs[(top + row) * pitch + pair] = pack_bf16(even[row][threadIdx.x], odd[row][threadIdx.x]);
  }
}

void pack(const Context& context, const float* from, bool along_depth, int64_t rows, int64_t k,
          uint16_t* to) {
  launch(pack_rows, ceil_div(rows, kPackRows) * ceil_div(k, kPackDepth), dim3(kWarpSize, kPackWarps), 0,
         context.stream, from, along_depth, rows, k, reinterpret_cast<uint32_t*>(to));
}

// ---- The product

// A row is one 128-byte line. ldmatrix reads the same 16 bytes of 8 rows, which the XOR moves to 8 places.
template <int kTileRows>
struct LineLayout {
  static constexpr int kRows = kTileRows, kDepth = 32, kFloats = kRows * kDepth;

  __device__ __forceinline__ static unsigned offset(unsigned row, unsigned depth) {
    return row * kDepth + (depth ^ row % 8 * 4);
  }
};

class PackedWarp {
 public:
  static constexpr int kRows = 64, kColumns = 64;
  template <int kTileRows, bool>
  using Layout = LineLayout<kTileRows>;

  template <class LayoutA, class LayoutB>
  __device__ __forceinline__ void multiply(const float* a_tile, unsigned top, const float* b_tile,
                                           unsigned left, Precision) {
    constexpr int kDepth = LayoutA::kDepth, kSteps = kDepth / 8;
    const unsigned lane = warp_lane();
    // Two sets of fragments: one step's are loaded while those of the step before are multiplied.
    uint32_t a[2][4][4], b[2][4][4];
#pragma unroll
    for (int step = 0; step <= kSteps; ++step) {
      if (step < kSteps) {
        const float* a_row = a_tile + top * kDepth + LayoutA::offset(lane % 16, 8 * step + lane / 16 * 4);
        const float* b_row =
            b_tile + left * kDepth + LayoutB::offset(lane % 8 + lane / 16 * 8, 8 * step + lane / 8 % 2 * 4);
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          ldmatrix(a[step % 2][i], a_row + 16 * i * kDepth);
          ldmatrix(b[step % 2][i], b_row + 16 * i * kDepth);
        }
      }
      if (step > 0) multiply_fragments(a[(step - 1) % 2], b[(step - 1) % 2]);
    }
  }

  // Writes rows 32 · band and on.
  __device__ __forceinline__ void write(int band, const Patch<kColumns>& patch) const {
    const unsigned g = warp_lane() / 4, t = threadIdx.x % 4;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
#pragma unroll
      for (int j = 0; j < 8; ++j) {
        const float* pair = &sums_[2 * band + i / 2][j][i % 2 * 2];
        const float2 sums = {pair[0], pair[1]};
        *reinterpret_cast<float2*>(patch.at(8 * i + g, 8 * j + 2 * t)) = sums;
      }
    }
  }

 private:
  __device__ __forceinline__ void multiply_fragments(const uint32_t (&a)[4][4], const uint32_t (&b)[4][4]) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
#pragma unroll
      for (int j = 0; j < 8; ++j) mma_bf16(sums_[i][j], a[i], {b[j / 2][j % 2 * 2], b[j / 2][j % 2 * 2 + 1]});
    }
  }

  float sums_[4][8][4] = {};
};

// Their depths and rates count pairs.
using WideTile = Tile<PackedWarp, TileShape{.warps_down = 2, .warps_across = 4, .stages = 3, .rate = 500}>;
using SquareTile = Tile<PackedWarp, TileShape{.warps_down = 2, .warps_across = 2, .stages = 3, .rate = 400}>;

// Its rows are always aligned, so the kernel needs no code for narrow copies.
struct PackedRows : Dense {
  static constexpr bool wide = true;
};

void run(const Context& context, const Gemm& args) {
  const Scratch<uint16_t> a(context.backend, args.m * packed_length(args.k));
  const Scratch<uint16_t> b(context.backend, args.n * packed_length(args.k));
  pack_operands(context, args, a.data(), b.data());
  gemm_packed(context, args, a.data(), b.data());
}

}  // namespace

void pack_operands(const Context& context, const Gemm& args, uint16_t* a, uint16_t* b) {
  pack(context, args.a, !args.transpose_a, args.m, args.k, a);
  pack(context, args.b, args.transpose_b, args.n, args.k, b);
}

void gemm_packed(const Context& context, const Gemm& args, const uint16_t* a, const uint16_t* b) {
  const auto pairs = static_cast<int>(packed_length(args.k) / 2);
  const MatrixProblem<PackedRows, PackedRows> problem{output_of(args),
                                                      pairs,
                                                      {dense(reinterpret_cast<const float*>(a), pairs)},
                                                      {dense(reinterpret_cast<const float*>(b), pairs)}};
  if (shared_memory_limit() >= WideTile::kSharedBytes) {
    launch_best_tile<WideTile, SquareTile>(context, problem, Precision::bf16, Split::if_faster);
  } else {
    launch_best_tile<SquareTile>(context, problem, Precision::bf16, Split::if_faster);
  }
}

Rung<Gemm> gemm_packed_bf16() {
  return {
      .name = "packed_bf16", .run = run, .precision = Precision::bf16, .suits = suits_at<Precision::bf16>};
}

}  // namespace ringlet::RINGLET_GPU
