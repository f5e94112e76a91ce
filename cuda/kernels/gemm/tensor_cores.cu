// GEMM on tensor cores: one instruction has a whole warp multiply 16 × 8 results.
//
// The pipeline stays, and tiles/mma_warp.cuh replaces the arithmetic. The price is precision: operands are
// rounded to 10 bits of mantissa (TF32) or to 7 (BF16). The arithmetic is now so fast that the supply of
// floats from the L2 cache sets the pace.
#include <ringlet/cuda/kernels/gemm/problems.cuh>
#include <ringlet/cuda/kernels/tiles/mma_warp.cuh>

namespace ringlet::RINGLET_GPU {
namespace {

template <Precision kPrecision>
void run(const Context& context, const Gemm& args) {
  launch_tiled_gemm<LargeMmaTile, SmallMmaTile>(context, args, kPrecision, Split::if_faster);
}

// Packing the operands first pays when each element is then used many times, and the product is long enough
// to hide two more launches.
bool too_small_to_pack(const Context& context, const Gemm& args) {
  const bool large = args.m >= 512 && args.n >= 512 && args.k >= 256;
  return context.precision == Precision::bf16 && !(large && args.m * args.n >= (int64_t{1} << 31) / args.k);
}

}  // namespace

Rung<Gemm> gemm_tensor_tf32() {
  return {.name = "tensor_tf32",
          .run = run<Precision::tf32>,
          .precision = Precision::tf32,
          .suits = suits_at<Precision::tf32>};
}

Rung<Gemm> gemm_tensor_bf16() {
  return {.name = "tensor_bf16",
          .run = run<Precision::bf16>,
          .precision = Precision::bf16,
          .suits = too_small_to_pack};
}

}  // namespace ringlet::RINGLET_GPU
