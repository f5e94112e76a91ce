// A tiled product's operands, and their asynchronous copy into shared memory.
//
// Both operands are seen as [rows, depth], so that c(i, j) = Σ a(i, k) · b(j, k). A view of one says where
// element (row, depth) lies. It splits that into what depends on the row and what depends on the depth, so
// that a thread works out its rows once for the whole product. A view has:
//
//   kAlongDepth        whether neighbours in memory differ in depth, or in row
//   wide               whether each aligned four of those neighbours can be copied as 16 bytes
//   row(i), depth(k)   the two halves
//   holds(row, depth)  false where the element is a padding zero
//   offset(row, depth) from `data`
#pragma once

#include <ringlet/cuda/kernels/common.cuh>
#include <ringlet/cuda/ptx.hpp>

namespace ringlet::RINGLET_GPU {

// A row-major matrix.
struct Dense {
  static constexpr bool kAlongDepth = true;

  const float* data;
  int64_t pitch;
  bool wide;

  __device__ __forceinline__ int64_t row(int index) const { return index * pitch; }
  __device__ __forceinline__ int depth(int index) const { return index; }
  __device__ __forceinline__ bool holds(int64_t, int) const { return true; }
  __device__ __forceinline__ int64_t offset(int64_t row, int depth) const { return row + depth; }
};

template <class View>
struct Transposed : View {
  static constexpr bool kAlongDepth = !View::kAlongDepth;

  __device__ __forceinline__ auto row(int index) const { return View::depth(index); }
  __device__ __forceinline__ auto depth(int index) const { return View::row(index); }
  template <class Row, class Depth>
  __device__ __forceinline__ bool holds(Row row, Depth depth) const {
    return View::holds(depth, row);
  }
  template <class Row, class Depth>
  __device__ __forceinline__ int64_t offset(Row row, Depth depth) const {
    return View::offset(depth, row);
  }
};

// The operands of one of a launch's products.
template <class ViewA, class ViewB>
struct Operands {
  using A = ViewA;
  using B = ViewB;

  A a;
  B b;
  int depth;
};

// Copies a tile's rows of one operand, a step of depth at a time. Neighbouring threads take neighbours in
// memory. Rows past the last repeat it, since their results are dropped; depths past the end become zeros.
template <class View, class Layout, int kThreads>
class TileCopier {
 public:
  __device__ __forceinline__ TileCopier(const View& view, int top, int rows) : top_(top), rows_(rows) {
    const int last = max(rows - (View::kAlongDepth ? 1 : 4), 0);
#pragma unroll
    for (int i = 0; i < kOwnRows; ++i)
      own_rows_[i] = view.row(min(top + static_cast<int>(spot<4>(i).row), last));
  }

  __device__ __forceinline__ void start(const View& view, float* tile, int first, int end) const {
    if (view.wide) {
#pragma unroll
      for (int i = 0; i < kQuads; ++i) copy<4>(view, tile, own_rows_[i % kOwnRows], spot<4>(i), first, end);
    } else {
#pragma unroll 2
      for (int i = 0; i < 4 * kQuads; ++i) {
        const Spot to = spot<1>(i);
        copy<1>(view, tile, view.row(min(top_ + static_cast<int>(to.row), rows_ - 1)), to, first, end);
      }
    }
  }

 private:
  using Row = decltype(std::declval<View>().row(0));
  static constexpr int kQuads = Layout::kRows * Layout::kDepth / 4 / kThreads;  // for each thread
  static constexpr int kOwnRows = View::kAlongDepth ? kQuads : 1;

  struct Spot {
    unsigned row, depth;
  };

  // Where in the tile this thread's piece number `i` of `kWidth` floats starts.
  template <int kWidth>
  __device__ __forceinline__ static Spot spot(int i) {
    constexpr unsigned kPerLine = (View::kAlongDepth ? Layout::kDepth : Layout::kRows) / kWidth;
    static_assert(kThreads % kPerLine == 0);
    const unsigned line = threadIdx.x / kPerLine + i * (kThreads / kPerLine);
    const unsigned along = threadIdx.x % kPerLine * kWidth;
    return View::kAlongDepth ? Spot{line, along} : Spot{along, line};
  }

  template <int kWidth>
  __device__ __forceinline__ static void copy(const View& view, float* tile, Row row, Spot to, int first,
                                              int end) {
    const int index = first + static_cast<int>(to.depth);
    const auto depth = view.depth(index);
    const bool exists = index < end && view.holds(row, depth);
    cp_async<4 * kWidth>(tile + Layout::offset(to.row, to.depth),
                         view.data + (exists ? view.offset(row, depth) : 0), exists ? 4 * kWidth : 0);
  }

  Row own_rows_[kOwnRows];
  int top_, rows_;
};

}  // namespace ringlet::RINGLET_GPU
