// Sums over a whole array, over the rows of a matrix, and over the rows that a classifier got right.
//
// Small inputs take one launch. Large ones take a second, which adds the partial sums in a fixed order.
#include <ringlet/cuda/kernels/columns.cuh>
#include <ringlet/cuda/kernels/kernels.hpp>

namespace ringlet::RINGLET_GPU {
namespace {

// out[block] = scale · the sum of that block's share of x, or of its squares.
__global__ void sum_kernel(const float* x, int64_t count, bool squares, float scale, float* out) {
  float sums[4] = {};  // separate chains, which overlap and gather less rounding than one
  for_each_pack(count, aligned_to_16(x), [&](auto at) {
    const auto values = at.load(x);
    for (int i = 0; i < decltype(at)::kWidth; ++i) sums[i] += squares ? values[i] * values[i] : values[i];
  });
  const float total = block_sum((sums[0] + sums[1]) + (sums[2] + sums[3]));
  if (threadIdx.x == 0) out[blockIdx.x] = total * scale;
}

void sum_all(const Context& context, const float* x, int64_t count, bool squares, float scale, float* out) {
  constexpr int kBlockElements = kBlockThreads * 32;
  if (count <= kBlockElements) {
    launch(sum_kernel, dim3(1), dim3(block_for(count / 4)), 0, context.stream, x, count, squares, scale, out);
    return;
  }
  const int64_t blocks = std::min<int64_t>(ceil_div(count, kBlockElements), 8 * context.multiprocessors);
  const Scratch<float> partials(context.backend, blocks);
  launch(sum_kernel, dim3(blocks), dim3(kBlockThreads), 0, context.stream, x, count, squares, 1.0F,
         partials.data());
  sum_all(context, partials.data(), blocks, false, scale, out);
}

// Masks the gradient and sums it in the same pass.
struct BiasGradient {
  using Total = float;
  const float* dy;
  const float* relu_output;
  float* dz;
  float* dbias;
  int64_t columns;

  template <int Width>
  __device__ void add(int64_t row, int64_t column, float (&totals)[Width]) const {
    const int64_t at = row * columns + column;
    Pack<Width> gradient = load_pack<Width>(dy + at);
    if (relu_output != nullptr) {
      const Pack<Width> output = load_pack<Width>(relu_output + at);
      for (int i = 0; i < Width; ++i) gradient[i] = relu_backward(output[i], gradient[i]);
      store_pack(dz + at, gradient);
    }
    for (int i = 0; i < Width; ++i) totals[i] += gradient[i];
  }
  __device__ void finish(int64_t column, float total) const { dbias[column] = total; }
};

// A warp counts the classes that beat a row's target, so nothing is sorted. `marks` is [rows, 2].
__global__ void mark_hits_kernel(const float* logits, const int32_t* targets, int64_t rows, int64_t classes,
                                 float* marks) {
  constexpr float kTop = 5;
  for (int64_t row = grid_warp(); row < rows; row += grid_warps()) {
    const float* scores = logits + row * classes;
    const int32_t target = targets[row];
    const float own = target >= 0 && target < classes ? scores[target] : NAN;
    float ahead = isnan(own) ? kTop : 0;
    for (int64_t other = warp_lane(); other < classes; other += kWarpSize) {
      const float score = scores[other];
      if (isnan(score)) ahead += kTop;
      if (score > own || (score == own && other < target)) ahead += 1;
    }
    ahead = warp_sum(ahead);
    if (warp_lane() == 0) {
      store_pack(marks + 2 * row, Pack<2>{{ahead == 0 ? 1.0F : 0.0F, ahead < kTop ? 1.0F : 0.0F}});
    }
  }
}

}  // namespace

void sum(const Context& context, const float* x, int64_t count, float scale, float* out) {
  sum_all(context, x, count, false, scale, out);
}

void sum_of_squares(const Context& context, const float* x, int64_t count, float scale, float* out) {
  sum_all(context, x, count, true, scale, out);
}

void bias_backward(const Context& context, const float* dy, const float* relu_output, float* dz, float* dbias,
                   int64_t rows, int64_t columns) {
  if (dbias != nullptr) {
    reduce_columns(context, BiasGradient{dy, relu_output, dz, dbias, columns}, rows, columns,
                   packs_of_four(columns, dy, relu_output, dz));
  } else if (relu_output != nullptr) {
    activate_backward(context, Activation::relu, relu_output, dy, dz, rows * columns);
  }
}

void count_hits(const Context& context, const float* logits, const int32_t* targets, int64_t rows,
                int64_t classes, float* hits) {
  const Scratch<float> marks(context.backend, 2 * rows);
  launch_threads(context, rows * kWarpSize, mark_hits_kernel, logits, targets, rows, classes, marks.data());
  reduce_columns(context, BiasGradient{marks.data(), nullptr, nullptr, hits, 2}, rows, 2, false);
}

}  // namespace ringlet::RINGLET_GPU
