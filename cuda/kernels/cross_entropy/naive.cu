// Cross-entropy, the definition: each thread walks one row twice, for its largest logit and then for its sum.
// A second kernel computes the gradient.
//
// A warp's 32 loads lie a row apart, so they are not coalesced, and a batch has too few rows to occupy a GPU.
#include <ringlet/cuda/kernels/cross_entropy/softmax.cuh>

namespace ringlet::RINGLET_GPU {
namespace {

__global__ void loss_by_thread(CrossEntropy args, Softmax* of_row) {
  const int64_t row = grid_thread();
  if (row >= args.rows) return;
  const float* logits = args.logits + row * args.classes;
  float largest = -INFINITY;
  for (int i = 0; i < args.classes; ++i) largest = fmaxf(largest, logits[i]);
  double sum = 0;  // one float would drop the small terms of so long a sum
  for (int i = 0; i < args.classes; ++i) sum += expf(logits[i] - largest);
  const Softmax softmax{largest, static_cast<float>(sum)};
  of_row[row] = softmax;
  args.losses[row] = softmax.loss(target_logit(args, row));
}

__global__ void gradient_by_element(CrossEntropy args, const Softmax* of_row) {
  const int64_t index = grid_thread(), row = index / args.classes;
  if (row >= args.rows) return;
  args.gradient[index] =
      of_row[row].gradient(args.logits[index], index % args.classes == args.targets[row], args.scale);
}

void run(const Context& context, const CrossEntropy& args) {
  loss_then_gradient(context, args, args.rows, loss_by_thread);
}

}  // namespace

void loss_then_gradient(const Context& context, const CrossEntropy& args, int64_t threads,
                        void (*kernel)(CrossEntropy, Softmax*)) {
  const Scratch<Softmax> of_row(context.backend, args.rows);
  launch_one_each(context, threads, kernel, args, of_row.data());
  if (args.gradient) {
    launch_one_each(context, args.rows * args.classes, gradient_by_element, args, of_row.data());
  }
}

Rung<CrossEntropy> cross_entropy_naive() { return {.name = "naive", .run = run}; }

}  // namespace ringlet::RINGLET_GPU
