// Division by a number that is fixed for a whole kernel.
#pragma once

#include <ringlet/cuda/kernels/common.cuh>

namespace ringlet::RINGLET_GPU {

// A GPU has no instruction to divide integers. Multiplying by a reciprocal, rounded up and scaled by a power
// of two, takes three instructions and is exact for every dividend from 0 to 2³¹ - 1.
class Divisor {
 public:
  struct Result {
    int quotient, remainder;
  };

  Divisor() = default;
  // Zero counts as one, for the sake of empty shapes.
  __host__ __device__ explicit Divisor(int value) : value_(value > 0 ? value : 1) {
    while ((int64_t{1} << shift_) < value_) ++shift_;
    multiplier_ = static_cast<unsigned>((((uint64_t{1} << shift_) - value_) << 32) / value_ + 1);
  }

  __device__ __forceinline__ Result divide(int dividend) const {
    const auto quotient = static_cast<int>((__umulhi(dividend, multiplier_) + dividend) >> shift_);
    return {quotient, dividend - quotient * value_};
  }

 private:
  int value_ = 1;
  unsigned multiplier_ = 1, shift_ = 0;
};

// The pixels of a batch, numbered image by image and row by row.
struct PixelGrid {
  struct Place {
    int image, y, x;
  };

  Divisor height, width;

  __device__ __forceinline__ Place place(int pixel) const {
    const auto [line, x] = width.divide(pixel);
    const auto [image, y] = height.divide(line);
    return {image, y, x};
  }
};

}  // namespace ringlet::RINGLET_GPU
