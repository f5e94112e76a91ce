// Where a tiled product's results go, and what is applied to them on the way.
#pragma once

#include <ringlet/cuda/kernels/rung.cuh>
#include <ringlet/cuda/kernels/tiles/divisor.cuh>

namespace ringlet::RINGLET_GPU {

// The data gradient of a strided convolution has a part for each phase of the stride, for each group. Each
// part's rows are a `grid` of the image's pixels, a stride apart (conv/problems.cuh says why).
struct Interleaving {
  int stride_down = 1, stride_across = 1;
  int height = 0, width = 0;  // of the image
  PixelGrid grid;
};

// One launch computes `parts` products of the same size, such as the groups of a convolution.
struct Output {
  int parts = 1, rows = 0, columns = 0;
  float* data = nullptr;
  int64_t pitch = 0, part_stride = 0;
  const float* bias = nullptr;  // [parts, columns], optional
  Activation activation = Activation::none;
  const float* addend = nullptr;  // laid out as `data`, optional
  Interleaving interleaving;

  static constexpr int64_t kNowhere = -1;

  // Whether it may be written four columns at a time.
  __device__ __forceinline__ bool wide() const { return columns % 4 == 0 && aligned_to_16(data, addend); }

  __device__ __forceinline__ int64_t start_of_row(int part, int row) const {
    if (row >= rows) return kNowhere;
    const int down = interleaving.stride_down, across = interleaving.stride_across;
    if (down * across == 1) return part * part_stride + row * pitch;
    const PixelGrid::Place place = interleaving.grid.place(row);
    const int y = place.y * down + part / across % down, x = place.x * across + part % across;
    if (y >= interleaving.height || x >= interleaving.width) return kNowhere;
    const int pixel = (place.image * interleaving.height + y) * interleaving.width + x;
    return part / (down * across) * part_stride + pixel * pitch;
  }

  __device__ __forceinline__ float bias_of(int part, int column) const {
    return bias ? bias[part * columns + column] : 0.0F;
  }

  // `value` has its bias already.
  __device__ __forceinline__ void store(int64_t offset, float value) const {
    value = activated(activation, value);
    data[offset] = addend ? value + addend[offset] : value;
  }

  __device__ __forceinline__ void store(int64_t offset, float4 values) const {
    if (activation != Activation::none) {
      values = {activated(activation, values.x), activated(activation, values.y),
                activated(activation, values.z), activated(activation, values.w)};
    }
    if (addend) {
      const float4 more = load_quad(addend + offset);
      values = {values.x + more.x, values.y + more.y, values.z + more.z, values.w + more.w};
    }
    store_quad(data + offset, values);
  }
};

// A warp's results lie scattered over its lanes in whatever way suited the arithmetic. They leave through a
// patch of shared memory, 32 rows at a time, so that the stores to global memory are coalesced for any shape.
template <int kColumns>
struct Patch {
  static constexpr int kRows = 32, kFloats = kRows * kColumns;

  float* data;

  // Lanes that write together hold rows 1, 4 or 16 apart. The XOR sends each of those to other banks.
  __device__ __forceinline__ float* at(unsigned row, unsigned column) const {
    return data + row * kColumns + (column ^ (row + row / 4 * 2 + row / 16 * 2) % 4 * 8);
  }

  __device__ __forceinline__ void write_out(const Output& output, int part, int top, int left) const {
    const int lane = warp_lane();
    if (output.wide()) {
      write_quads(output, part, top, left, lane / (kColumns / 4), lane % (kColumns / 4) * 4);
      return;
    }
#pragma unroll 1
    for (int column = lane; column < kColumns && left + column < output.columns; column += kWarpSize) {
      const float bias = output.bias_of(part, left + column);
#pragma unroll 1
      for (int row = 0; row < kRows; ++row) {
        const int64_t start = output.start_of_row(part, top + row);
        if (start != Output::kNowhere) output.store(start + left + column, *at(row, column) + bias);
      }
    }
  }

  __device__ __forceinline__ void write_quads(const Output& output, int part, int top, int left,
                                              int first_row, int column) const {
    if (left + column >= output.columns) return;
    float bias[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) bias[i] = output.bias_of(part, left + column + i);
#pragma unroll 1
    for (int row = first_row; row < kRows; row += kWarpSize / (kColumns / 4)) {
      const int64_t start = output.start_of_row(part, top + row);
      if (start == Output::kNowhere) continue;
      const float4 sums = load_quad(at(row, column));
      output.store(start + left + column,
                   float4{sums.x + bias[0], sums.y + bias[1], sums.z + bias[2], sums.w + bias[3]});
    }
  }
};

}  // namespace ringlet::RINGLET_GPU
