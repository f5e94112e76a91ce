// Kernels that walk down the columns of a matrix: bias gradients, and the statistics of the normalizations.
//
// A block is 8 packs wide, which is one 128-byte line of each row, and up to 32 rows deep. A thread keeps to
// its columns, so what belongs to a column stays in registers. Blocks along y take turns at the rows.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include <ringlet/core/scratch.hpp>
#include <ringlet/cuda/kernels/spread.cuh>

namespace ringlet::RINGLET_GPU {

struct ColumnGrid {
  dim3 grid, block;
};

// Gives each thread about `thread_rows` rows, or more where that would take over `most_blocks` blocks.
inline ColumnGrid column_grid(int64_t rows, int64_t packs, int thread_rows, int most_blocks) {
  const auto power_of_two = [](int64_t count, int64_t most) {
    return std::bit_ceil(static_cast<unsigned>(std::min(count, most)));
  };
  const unsigned wide = power_of_two(packs, 8);
  const unsigned deep = power_of_two(rows, kBlockThreads / wide);
  const int64_t across = ceil_div(packs, wide);
  const int64_t down = std::min(ceil_div(rows, deep * thread_rows), most_blocks / across);
  return {dim3(across, std::max<int64_t>(down, 1)), dim3(wide, deep)};
}

__device__ __forceinline__ int64_t first_row() { return blockIdx.y * blockDim.y + threadIdx.y; }
__device__ __forceinline__ int64_t row_stride() { return gridDim.y * blockDim.y; }

// A Reducer tells `reduce_columns` what to compute. It has:
// - a type `Total`, of which `Total{}` is the total of no rows and `a + b` joins two;
// - `add<Width>(row, column, totals)`, which adds one row's pack to the totals of its columns;
// - `finish(column, total)`, which writes a column's result.
//
// Floating-point atomics would add in a different order on each run. Here the threads of a block join their
// totals in a fixed tree, and where several blocks share a column they leave `partials` for a second launch.
template <int Width, class Reducer, class Total = typename Reducer::Total>
__global__ void __launch_bounds__(kBlockThreads)
    reduce_columns_kernel(Reducer reducer, int64_t rows, int64_t columns, Total* partials) {
  __shared__ Total of_thread[Width][kBlockThreads];
  const int64_t column = grid_thread() * Width;
  const unsigned thread = threadIdx.y * blockDim.x + threadIdx.x;

  Total totals[Width] = {};
  if (column < columns) {
#pragma unroll 4
    for (int64_t row = first_row(); row < rows; row += row_stride()) {
      reducer.template add<Width>(row, column, totals);
    }
  }

  // In each round the lower half of the rows still in play takes over the totals of the upper half.
  for (unsigned half = blockDim.y / 2; half > 0; half /= 2) {
    if (threadIdx.y >= half && threadIdx.y < 2 * half) {
      for (int i = 0; i < Width; ++i) of_thread[i][thread] = totals[i];
    }
    __syncthreads();
    if (threadIdx.y < half) {
      for (int i = 0; i < Width; ++i) totals[i] = totals[i] + of_thread[i][thread + half * blockDim.x];
    }
  }

  if (threadIdx.y != 0 || column >= columns) return;
#pragma unroll
  for (int i = 0; i < Width; ++i) {
    if (partials == nullptr) {
      reducer.finish(column + i, totals[i]);
    } else {
      partials[blockIdx.y * columns + column + i] = totals[i];
    }
  }
}

// The Reducer of the second launch, whose rows are the first launch's partial totals.
template <class Reducer>
struct JoinPartials {
  using Total = typename Reducer::Total;
  Reducer reducer;
  const Total* partials;
  int64_t columns;

  template <int Width>
  __device__ void add(int64_t row, int64_t column, Total (&totals)[Width]) const {
    totals[0] = totals[0] + partials[row * columns + column];
  }
  __device__ void finish(int64_t column, Total total) const { reducer.finish(column, total); }
};

// `wide` says whether the reducer may use packs of four.
template <class Reducer>
void reduce_columns(const Context& context, const Reducer& reducer, int64_t rows, int64_t columns,
                    bool wide) {
  using Total = typename Reducer::Total;
  constexpr int kThreadRows = 8;
  constexpr Total* kNoPartials = nullptr;
  if (columns == 0) return;

  const auto kernel = wide ? reduce_columns_kernel<4, Reducer> : reduce_columns_kernel<1, Reducer>;
  const ColumnGrid first =
      column_grid(rows, wide ? columns / 4 : columns, kThreadRows, 4 * context.multiprocessors);
  const int64_t parts = first.grid.y;
  if (parts == 1) {
    launch(kernel, first.grid, first.block, 0, context.stream, reducer, rows, columns, kNoPartials);
    return;
  }

  const Scratch<Total> partials(context.backend, parts * columns);
  launch(kernel, first.grid, first.block, 0, context.stream, reducer, rows, columns, partials.data());
  const ColumnGrid second = column_grid(parts, columns, kThreadRows, 1);
  launch(reduce_columns_kernel<1, JoinPartials<Reducer>>, second.grid, second.block, 0, context.stream,
         JoinPartials<Reducer>{reducer, partials.data(), columns}, parts, columns, kNoPartials);
}

// What the backward pass of either normalization needs of a column: Σ dy and Σ dy · x̂.
struct GradientSums {
  float plain, weighted;

  __device__ GradientSums operator+(GradientSums other) const {
    return {plain + other.plain, weighted + other.weighted};
  }
};

}  // namespace ringlet::RINGLET_GPU
