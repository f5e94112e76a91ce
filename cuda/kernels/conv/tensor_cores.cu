// Convolution on tensor cores: the implicit GEMM's operands, multiplied by tiles/mma_warp.cuh.
//
// Once a tile is in shared memory, nothing shows that it came from a convolution.
#include <ringlet/cuda/kernels/conv/problems.cuh>
#include <ringlet/cuda/kernels/tiles/mma_warp.cuh>

namespace ringlet::RINGLET_GPU {
namespace {

template <Precision kPrecision>
Rung<Conv> rung_at(const char* name) {
  const auto run = [](const Context& context, const Conv& args) {
    launch_tiled_conv<LargeMmaTile, SmallMmaTile>(context, args, kPrecision);
  };
  return {.name = name, .run = run, .precision = kPrecision, .suits = suits_at<kPrecision>};
}

}  // namespace

Rung<Conv> conv_tensor_tf32() { return rung_at<Precision::tf32>("tensor_tf32"); }
Rung<Conv> conv_tensor_bf16() { return rung_at<Precision::bf16>("tensor_bf16"); }

}  // namespace ringlet::RINGLET_GPU
