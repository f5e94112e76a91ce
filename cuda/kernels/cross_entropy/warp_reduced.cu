// Cross-entropy with a warp for each row: the lanes read neighbouring logits, and combine their maxima and
// their sums by shuffles.
//
// The loads are coalesced now. But the logits still cross from memory three times, the last for the gradient.
#include <ringlet/cuda/kernels/cross_entropy/softmax.cuh>

namespace ringlet::RINGLET_GPU {
namespace {

__global__ void loss_by_warp(CrossEntropy args, Softmax* of_row) {
  const int64_t row = grid_thread() / kWarpSize;
  if (row >= args.rows) return;
  const float* logits = args.logits + row * args.classes;
  const int lane = warp_lane();

  Softmax softmax{-INFINITY, 0};
  for (int i = lane; i < args.classes; i += kWarpSize) softmax.largest = fmaxf(softmax.largest, logits[i]);
  softmax.largest = warp_max(softmax.largest);
  for (int i = lane; i < args.classes; i += kWarpSize) softmax.sum += expf(logits[i] - softmax.largest);
  softmax.sum = warp_sum(softmax.sum);
  if (lane > 0) return;
  of_row[row] = softmax;
  args.losses[row] = softmax.loss(target_logit(args, row));
}

void run(const Context& context, const CrossEntropy& args) {
  loss_then_gradient(context, args, args.rows * kWarpSize, loss_by_warp);
}

}  // namespace

Rung<CrossEntropy> cross_entropy_warp_reduced() { return {.name = "warp_reduced", .run = run}; }

}  // namespace ringlet::RINGLET_GPU
