// A batch of products in one launch of the pipelined kernel, whose parts are the matrices.
//
// Batches hold many small matrices, so the small tiles suffice. Each way of storing the operands is a kernel
// of its own, and further tiles would multiply their number.
#include <ringlet/cuda/kernels/tiles/fma_warp.cuh>
#include <ringlet/cuda/kernels/tiles/mma_warp.cuh>
#include <ringlet/cuda/kernels/tiles/pipeline.cuh>

namespace ringlet::RINGLET_GPU {
namespace {

// Calls body(the first matrix as [rows, depth]).
template <class Body>
void with_view(const Matrices& matrices, bool along_depth, int64_t rows, int64_t depth, const Body& body) {
  const int64_t length = along_depth ? depth : rows;
  const bool wide =
      (length | matrices.pitch | matrices.batch_stride) % 4 == 0 && aligned_to_16(matrices.data);
  const Dense view{matrices.data, static_cast<unsigned>(matrices.pitch), wide};
  if (along_depth) return body(view);
  body(Transposed<Dense>{view});
}

template <class A, class B>
void multiply(const Context& context, const BatchedGemm& args, const A& a, const B& b) {
  const Output output{.parts = static_cast<int>(args.batch),
                      .rows = static_cast<int>(args.m),
                      .columns = static_cast<int>(args.n),
                      .data = args.c,
                      .pitch = args.n,
                      .part_stride = args.m * args.n};
  const GroupedProblem<A, B> problem{output, static_cast<int>(args.k), a,
                                     b,      args.a.batch_stride,      args.b.batch_stride};
  if (context.precision == Precision::fp32) {
    return launch_best_tile<SmallFmaTile>(context, problem, context.precision, Split::if_faster);
  }
  launch_best_tile<SmallMmaTile>(context, problem, context.precision, Split::if_faster);
}

}  // namespace

void launch_batched_gemm(const Context& context, const BatchedGemm& args) {
  with_view(args.a, !args.a.transposed, args.m, args.k, [&](const auto& a) {
    with_view(args.b, args.b.transposed, args.n, args.k,
              [&](const auto& b) { multiply(context, args, a, b); });
  });
}

}  // namespace ringlet::RINGLET_GPU
