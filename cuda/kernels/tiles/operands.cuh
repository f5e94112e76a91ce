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
  unsigned pitch;
  bool wide;

  __device__ __forceinline__ unsigned row(int index) const { return index; }
  __device__ __forceinline__ unsigned depth(int index) const { return index; }
  __device__ __forceinline__ bool holds(unsigned, unsigned) const { return true; }
  __device__ __forceinline__ uint64_t offset(unsigned row, unsigned depth) const {
    return uint64_t{row} * pitch + depth;
  }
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
    for (int i = 0; i < kOwnRows; ++i) own_rows_[i] = view.row(min(top + spot<4>(threadIdx.x, i).row, last));
  }

  __device__ __forceinline__ void start(const View& view, float* tile, int first, int end) const {
    if (view.wide) {
      // A thread's pieces are whole periods of the layout apart.
      float* const to = tile + Layout::offset(spot<4>(threadIdx.x, 0).row, spot<4>(threadIdx.x, 0).depth);
#pragma unroll
      for (int i = 0; i < kQuads; ++i) {
        copy<4>(view, to + Layout::offset(spot<4>(0, i).row, spot<4>(0, i).depth), own_rows_[i % kOwnRows],
                first + spot<4>(threadIdx.x, i).depth, end);
      }
    } else {
#pragma unroll 4
      for (int i = 0; i < 4 * kQuads; ++i) {
        const Spot at = spot<1>(threadIdx.x, i);
        copy<1>(view, tile + Layout::offset(at.row, at.depth), view.row(min(top_ + at.row, rows_ - 1)),
                first + at.depth, end);
      }
    }
  }

 private:
  using Row = decltype(std::declval<View>().row(0));
  static constexpr int kQuads = Layout::kRows * Layout::kDepth / 4 / kThreads;  // for each thread
  static constexpr int kOwnRows = View::kAlongDepth ? kQuads : 1;

  struct Spot {
    int row, depth;
  };

  // Where in the tile a thread's piece number `i` of `kWidth` floats starts.
  template <int kWidth>
  __device__ __forceinline__ static Spot spot(unsigned thread, int i) {
    constexpr unsigned kPerLine = (View::kAlongDepth ? Layout::kDepth : Layout::kRows) / kWidth;
    static_assert(kThreads % kPerLine == 0);
    const int line = thread / kPerLine + i * (kThreads / kPerLine);
    const int along = thread % kPerLine * kWidth;
    return View::kAlongDepth ? Spot{line, along} : Spot{along, line};
  }

  template <int kWidth>
  __device__ __forceinline__ static void copy(const View& view, float* to, Row row, int index, int end) {
    // Even a copy of nothing is given a proper address.
    const auto depth = view.depth(min(index, end - (View::kAlongDepth ? kWidth : 1)));
    const bool held = view.holds(row, depth);
    cp_async<4 * kWidth>(to, view.data + (held ? view.offset(row, depth) : 0),
                         held && index < end ? 4 * kWidth : 0);
  }

  Row own_rows_[kOwnRows];
  int top_, rows_;
};

}  // namespace ringlet::RINGLET_GPU
