// What the double of cuDNN suggests, under the real one's numbers.
#pragma once

#include <cudnn.h>

#include <array>
#include <cmath>
#include <cstddef>
#include <vector>

namespace ringlet::doubles {

// Also the index of the array that a pass makes.
enum Pass { kBackwardData, kBackwardFilter, kForward };

inline constexpr int kAnyKernel = -1, kNoKernel = 0;
inline constexpr int kLongestStride = 4;  // which the heuristics do not know

struct Algorithm {
  std::array<int, 3> numbers;  // by pass
  int kernel;                  // the one side that it takes, with a stride of 1 and the image's size kept
  bool deterministic;
  cudnnMathType_t math;
  size_t workspace_bytes;
  double error = 0;

  // A transform mixes the values of a tile, so each gets the error of all, and any one's NaN.
  void spoil(std::vector<double>& sums) const {
    if (error == 0) return;
    double squares = 0;
    for (const double sum : sums) squares += sum * sum;
    for (double& sum : sums) sum += error * std::sqrt(squares / static_cast<double>(sums.size()));
  }
};

inline constexpr std::array<int, 3> kAbsent{CUDNN_CONVOLUTION_BWD_DATA_ALGO_WINOGRAD,
                                            CUDNN_CONVOLUTION_BWD_FILTER_ALGO_WINOGRAD,
                                            CUDNN_CONVOLUTION_FWD_ALGO_DIRECT};
inline constexpr std::array<int, 3> kAtomic{
    CUDNN_CONVOLUTION_BWD_DATA_ALGO_0, CUDNN_CONVOLUTION_BWD_FILTER_ALGO_0, CUDNN_CONVOLUTION_FWD_ALGO_GEMM};
inline constexpr std::array<int, 3> kPlain{CUDNN_CONVOLUTION_BWD_DATA_ALGO_1,
                                           CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1,
                                           CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM};
inline constexpr std::array<int, 3> kFft{CUDNN_CONVOLUTION_BWD_DATA_ALGO_FFT,
                                         CUDNN_CONVOLUTION_BWD_FILTER_ALGO_FFT,
                                         CUDNN_CONVOLUTION_FWD_ALGO_FFT};
inline constexpr std::array<int, 3> kFftTiling{CUDNN_CONVOLUTION_BWD_DATA_ALGO_FFT_TILING,
                                               CUDNN_CONVOLUTION_BWD_FILTER_ALGO_FFT_TILING,
                                               CUDNN_CONVOLUTION_FWD_ALGO_FFT_TILING};
inline constexpr std::array<int, 3> kWinograd{CUDNN_CONVOLUTION_BWD_DATA_ALGO_WINOGRAD_NONFUSED,
                                              CUDNN_CONVOLUTION_BWD_FILTER_ALGO_WINOGRAD_NONFUSED,
                                              CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD_NONFUSED};

// In the order of the heuristics.
inline constexpr std::array<Algorithm, 8> kAlgorithms{
    {{kAbsent, kNoKernel, true, CUDNN_DEFAULT_MATH, 0},
     {kAtomic, kAnyKernel, false, CUDNN_DEFAULT_MATH, 0},
     {kPlain, kAnyKernel, true, CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION, 0},
     {kFftTiling, kAnyKernel, true, CUDNN_DEFAULT_MATH, size_t{1} << 40},
     {kWinograd, 5, true, CUDNN_DEFAULT_MATH, 2000, 5e-3},
     {kFft, 7, true, CUDNN_DEFAULT_MATH, 2000, 8e-6},
     {kPlain, kAnyKernel, true, CUDNN_TENSOR_OP_MATH, 1000},
     {kPlain, kAnyKernel, true, CUDNN_DEFAULT_MATH, 3000}}};

}  // namespace ringlet::doubles
