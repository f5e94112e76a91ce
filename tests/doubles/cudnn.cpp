// A double of libcudnn's convolutions. Like the real one, it uses TF32 unless told otherwise. Its heuristics
// put every kind of unusable algorithm first, and it refuses to run those. For a few shapes they suggest an
// inexact transform, or nothing.
#include <cudnn.h>

#include <algorithm>
#include <array>
#include <cstddef>

#include <ringlet/cuda/vendor/abi.hpp>
#include <tests/doubles/cudnn_algorithms.hpp>
#include <tests/doubles/support.hpp>

using namespace ringlet::doubles;
namespace ours = ringlet::cudnn;

static_assert(+ours::kFloat == CUDNN_DATA_FLOAT && +ours::kBf16 == CUDNN_DATA_BFLOAT16);
static_assert(+ours::kChannelsLast == CUDNN_TENSOR_NHWC &&
              +ours::kCrossCorrelation == CUDNN_CROSS_CORRELATION);
static_assert(+ours::kDeterministic == CUDNN_DETERMINISTIC);
static_assert(+ours::kDefaultMath == CUDNN_DEFAULT_MATH && +ours::kTensorCoreMath == CUDNN_TENSOR_OP_MATH &&
              +ours::kConvertingMath == CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION &&
              +ours::kFmaMath == CUDNN_FMA_MATH);
static_assert(ours::is_not_supported(CUDNN_STATUS_NOT_SUPPORTED) &&
              ours::is_not_supported(CUDNN_STATUS_NOT_SUPPORTED_PADDING) &&
              !ours::is_not_supported(CUDNN_STATUS_BAD_PARAM) &&
              !ours::is_not_supported(CUDNN_STATUS_INTERNAL_ERROR));

struct cudnnContext {
  cudaStream_t stream = nullptr;
};

// Channels-last. For a filter, n counts the output channels.
struct cudnnTensorStruct {
  int n = 0, c = 0, h = 0, w = 0;
  bool bf16 = false;

  size_t at(int item, int y, int x, int channel) const {
    return ((size_t{1} * item * h + y) * w + x) * c + channel;
  }
  Array over(const void* data) const { return {data, at(n, 0, 0, 0), bf16}; }
};

struct cudnnFilterStruct : cudnnTensorStruct {};

struct cudnnConvolutionStruct {
  int pad_h = 0, pad_w = 0, stride_h = 0, stride_w = 0, dilation_h = 0, dilation_w = 0, groups = 1;
  cudnnMathType_t math = CUDNN_DEFAULT_MATH;
};

namespace {

struct Problem {
  cudnnTensorStruct x, w, y;
  cudnnConvolutionStruct convolution;

  Problem(const cudnnTensorStruct* input, const cudnnFilterStruct* filter, const cudnnTensorStruct* output,
          const cudnnConvolutionStruct* descriptor)
      : x(*input), w(*static_cast<const cudnnTensorStruct*>(filter)), y(*output), convolution(*descriptor) {
    const auto& [pad_h, pad_w, stride_h, stride_w, dilation_h, dilation_w, groups, math] = convolution;
    require(x.n > 0 && w.n > 0 && y.n > 0 && stride_h > 0, "a descriptor was never set");
    require(x.bf16 == w.bf16 && x.bf16 == y.bf16, "the three arrays differ in type");
    require(x.c == w.c * groups && y.c == w.n && w.n % groups == 0, "the channels do not fit the filter");
    require(y.n == x.n && y.h == (x.h + 2 * pad_h - (w.h - 1) * dilation_h - 1) / stride_h + 1 &&
                y.w == (x.w + 2 * pad_w - (w.w - 1) * dilation_w - 1) / stride_w + 1,
            "the output does not fit the input");
  }

  bool suits(const Algorithm& algorithm) const {
    const auto& [pad_h, pad_w, stride_h, stride_w, dilation_h, dilation_w, groups, math] = convolution;
    if (pad_h > (w.h - 1) * dilation_h || pad_w > (w.w - 1) * dilation_w) return false;
    const int side = algorithm.kernel;
    return side == kAnyKernel || (w.h == side && w.w == side && pad_h == side / 2 && pad_w == pad_h &&
                                  stride_h * stride_w * dilation_h * dilation_w * groups == 1);
  }

  const Algorithm& algorithm(Pass pass, int number) const {
    const cudnnMathType_t math = convolution.math == CUDNN_FMA_MATH ? CUDNN_DEFAULT_MATH : convolution.math;
    const auto found = std::ranges::find_if(kAlgorithms, [&](const Algorithm& one) {
      return one.numbers[pass] == number && one.math == math && suits(one);
    });
    require(found != kAlgorithms.end(), "the algorithm was not suggested, or for another math type");
    return *found;
  }

  // Calls `visit` with the places in x, w and y of each product in the forward pass.
  template <class Visit>
  void for_each_product(const Visit& visit) const {
    for (int pixel = 0; pixel < y.n * y.h * y.w; ++pixel) {
      const int item = pixel / (y.h * y.w), row = pixel / y.w % y.h, column = pixel % y.w;
      for (int tap = 0; tap < w.h * w.w; ++tap) {
        const int in_row =
            row * convolution.stride_h - convolution.pad_h + tap / w.w * convolution.dilation_h;
        const int in_column =
            column * convolution.stride_w - convolution.pad_w + tap % w.w * convolution.dilation_w;
        if (in_row < 0 || in_row >= x.h || in_column < 0 || in_column >= x.w) continue;
        for (int out = 0; out < w.n; ++out) {
          const size_t input = x.at(item, in_row, in_column, out / (w.n / convolution.groups) * w.c);
          const size_t weight = w.at(out, tap / w.w, tap % w.w, 0), output = y.at(item, row, column, out);
          for (int in = 0; in < w.c; ++in) visit(std::array{input + in, weight + in, output});
        }
      }
    }
  }
};

struct NotSupported : std::exception {};

template <class Body>
cudnnStatus_t guarded(const Body& body) {
  bool supported = true;
  const cudnnStatus_t status = ringlet::doubles::guarded("cuDNN", CUDNN_STATUS_BAD_PARAM, [&] {
    try {
      body();
    } catch (const NotSupported&) {
      supported = false;
    }
  });
  return supported ? status : CUDNN_STATUS_NOT_SUPPORTED_SHAPE;
}

template <class Object>
cudnnStatus_t create(Object** object) {
  return guarded([&] { *object = new Object; });
}

template <class Object>
cudnnStatus_t destroy(Object* object) {
  return guarded([&] { delete object; });
}

cudnnStatus_t describe(cudnnTensorStruct* tensor, cudnnTensorFormat_t format, cudnnDataType_t type, int n,
                       int c, int h, int w) {
  return guarded([&] {
    require(format == CUDNN_TENSOR_NHWC, "only channels-last is known here");
    require(type == CUDNN_DATA_FLOAT || type == CUDNN_DATA_BFLOAT16, "only floats and bf16 are known here");
    require(std::min({n, c, h, w}) > 0, "a tensor may not be empty");
    *tensor = {n, c, h, w, type == CUDNN_DATA_BFLOAT16};
  });
}

template <class Result>
void suggest(Pass pass, const Problem& problem, int wanted, int* count, Result* results) {
  static_assert(sizeof(Result) == sizeof(ours::Suggestion) &&
                offsetof(Result, status) == offsetof(ours::Suggestion, status) &&
                offsetof(Result, determinism) == offsetof(ours::Suggestion, determinism) &&
                offsetof(Result, mathType) == offsetof(ours::Suggestion, math));
  *count = std::min<int>(wanted, kAlgorithms.size());
  for (int i = 0; i < *count; ++i) {
    const auto& [numbers, kernel, deterministic, math, workspace_bytes, error] = kAlgorithms[i];
    results[i] = {static_cast<decltype(Result::algo)>(numbers[pass]),
                  problem.suits(kAlgorithms[i]) ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_NOT_SUPPORTED,
                  -1,
                  workspace_bytes,
                  deterministic ? CUDNN_DETERMINISTIC : CUDNN_NON_DETERMINISTIC,
                  math};
  }
}

// `data` holds x, w and y, or their gradients.
void convolve(cudnnHandle_t handle, Pass pass, const Problem& problem, std::array<const void*, 3> data,
              int number, void* workspace, size_t workspace_bytes, const void* alpha, const void* beta) {
  const cudnnMathType_t math = problem.convolution.math;
  const Algorithm& algorithm = problem.algorithm(pass, number);
  if (problem.convolution.stride_h > kLongestStride) throw NotSupported();
  require(workspace_bytes >= algorithm.workspace_bytes, "the workspace is too small");
  require(algorithm.deterministic, "the algorithm is not deterministic");
  require(problem.x.bf16 || math != CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION,
          "this math would round floats to fp16");
  const std::array arrays{problem.x.over(data[0]), problem.w.over(data[1]), problem.y.over(data[2])};
  for (const Array& array : arrays) {
    require(reinterpret_cast<uintptr_t>(array.data) % 16 == 0, "an array is not aligned to 16 bytes");
    require(simulator().is_device_memory(array.data, array.bytes()), "an array is not in device memory");
  }

  const float scale = *static_cast<const float*>(alpha), kept = *static_cast<const float*>(beta);
  simulator().queue(handle->stream, [=] {
    simulator().writes("cuDNN", workspace, workspace_bytes);
    const int first = (pass + 1) % 3, second = (pass + 2) % 3, mantissa = math == CUDNN_FMA_MATH ? 23 : 10;
    const std::vector<float> a = arrays[first].read("cuDNN", mantissa);
    const std::vector<float> b = arrays[second].read("cuDNN", mantissa);
    std::vector<double> sums(arrays[pass].count);
    problem.for_each_product(
        [&](const std::array<size_t, 3>& at) { sums[at[pass]] += double{a[at[first]]} * b[at[second]]; });
    algorithm.spoil(sums);
    arrays[pass].blend("cuDNN", scale, sums, kept);
  });
}

using Tensor = cudnnTensorDescriptor_t;
using Filter = cudnnFilterDescriptor_t;
using Convolution = cudnnConvolutionDescriptor_t;

}  // namespace

const char* cudnnGetErrorString(cudnnStatus_t /*status*/) { return "the double refused the call"; }

size_t cudnnGetCudartVersion() { return CUDART_VERSION; }

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  const cudnnStatus_t status = guarded([] { simulator().synchronize(); });
  return status == CUDNN_STATUS_SUCCESS ? create(handle) : status;
}
cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) { return destroy(handle); }
cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  return guarded([&] { handle->stream = stream; });
}

// ---- Descriptors

cudnnStatus_t cudnnCreateTensorDescriptor(Tensor* tensor) { return create(tensor); }
cudnnStatus_t cudnnCreateFilterDescriptor(Filter* filter) { return create(filter); }
cudnnStatus_t cudnnCreateConvolutionDescriptor(Convolution* convolution) { return create(convolution); }
cudnnStatus_t cudnnDestroyTensorDescriptor(Tensor tensor) { return destroy(tensor); }
cudnnStatus_t cudnnDestroyFilterDescriptor(Filter filter) { return destroy(filter); }
cudnnStatus_t cudnnDestroyConvolutionDescriptor(Convolution convolution) { return destroy(convolution); }

cudnnStatus_t cudnnSetTensor4dDescriptor(Tensor tensor, cudnnTensorFormat_t format, cudnnDataType_t type,
                                         int n, int c, int h, int w) {
  return describe(tensor, format, type, n, c, h, w);
}

cudnnStatus_t cudnnSetFilter4dDescriptor(Filter filter, cudnnDataType_t type, cudnnTensorFormat_t format,
                                         int k, int c, int h, int w) {
  return describe(filter, format, type, k, c, h, w);
}

cudnnStatus_t cudnnSetConvolution2dDescriptor(Convolution convolution, int pad_h, int pad_w, int stride_h,
                                              int stride_w, int dilation_h, int dilation_w,
                                              cudnnConvolutionMode_t mode, cudnnDataType_t compute) {
  return guarded([&] {
    require(mode == CUDNN_CROSS_CORRELATION && compute == CUDNN_DATA_FLOAT,
            "only plain cross-correlation with fp32 sums is known here");
    require(std::min(pad_h, pad_w) >= 0 && std::min({stride_h, stride_w, dilation_h, dilation_w}) > 0,
            "bad padding, stride or dilation");
    *convolution = {pad_h, pad_w, stride_h, stride_w, dilation_h, dilation_w};
  });
}

cudnnStatus_t cudnnSetConvolutionGroupCount(Convolution convolution, int groups) {
  return guarded([&] { convolution->groups = groups; });
}

cudnnStatus_t cudnnSetConvolutionMathType(Convolution convolution, cudnnMathType_t math) {
  return guarded([&] { convolution->math = math; });
}

// ---- Heuristics

cudnnStatus_t cudnnGetConvolutionForwardAlgorithm_v7(cudnnHandle_t, Tensor x, Filter w,
                                                     Convolution convolution, Tensor y, int wanted,
                                                     int* count, cudnnConvolutionFwdAlgoPerf_t* results) {
  return guarded([&] { suggest(kForward, {x, w, y, convolution}, wanted, count, results); });
}

cudnnStatus_t cudnnGetConvolutionBackwardDataAlgorithm_v7(cudnnHandle_t, Filter w, Tensor dy,
                                                          Convolution convolution, Tensor dx, int wanted,
                                                          int* count,
                                                          cudnnConvolutionBwdDataAlgoPerf_t* results) {
  return guarded([&] { suggest(kBackwardData, {dx, w, dy, convolution}, wanted, count, results); });
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterAlgorithm_v7(cudnnHandle_t, Tensor x, Tensor dy,
                                                            Convolution convolution, Filter dw, int wanted,
                                                            int* count,
                                                            cudnnConvolutionBwdFilterAlgoPerf_t* results) {
  return guarded([&] { suggest(kBackwardFilter, {x, dw, dy, convolution}, wanted, count, results); });
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(cudnnHandle_t, Tensor x, Filter w,
                                                      Convolution convolution, Tensor y,
                                                      cudnnConvolutionFwdAlgo_t algorithm, size_t* bytes) {
  return guarded(
      [&] { *bytes = Problem(x, w, y, convolution).algorithm(kForward, algorithm).workspace_bytes; });
}

cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(cudnnHandle_t, Filter w, Tensor dy,
                                                           Convolution convolution, Tensor dx,
                                                           cudnnConvolutionBwdDataAlgo_t algorithm,
                                                           size_t* bytes) {
  return guarded(
      [&] { *bytes = Problem(dx, w, dy, convolution).algorithm(kBackwardData, algorithm).workspace_bytes; });
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterWorkspaceSize(cudnnHandle_t, Tensor x, Tensor dy,
                                                             Convolution convolution, Filter dw,
                                                             cudnnConvolutionBwdFilterAlgo_t algorithm,
                                                             size_t* bytes) {
  return guarded([&] {
    *bytes = Problem(x, dw, dy, convolution).algorithm(kBackwardFilter, algorithm).workspace_bytes;
  });
}

// ---- The three passes

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void* alpha, Tensor x, const void* x_data,
                                      Filter w, const void* w_data, Convolution convolution,
                                      cudnnConvolutionFwdAlgo_t algorithm, void* workspace, size_t bytes,
                                      const void* beta, Tensor y, void* y_data) {
  return guarded([&] {
    convolve(handle, kForward, {x, w, y, convolution}, {x_data, w_data, y_data}, algorithm, workspace, bytes,
             alpha, beta);
  });
}

cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t handle, const void* alpha, Filter w,
                                           const void* w_data, Tensor dy, const void* dy_data,
                                           Convolution convolution, cudnnConvolutionBwdDataAlgo_t algorithm,
                                           void* workspace, size_t bytes, const void* beta, Tensor dx,
                                           void* dx_data) {
  return guarded([&] {
    convolve(handle, kBackwardData, {dx, w, dy, convolution}, {dx_data, w_data, dy_data}, algorithm,
             workspace, bytes, alpha, beta);
  });
}

cudnnStatus_t cudnnConvolutionBackwardFilter(cudnnHandle_t handle, const void* alpha, Tensor x,
                                             const void* x_data, Tensor dy, const void* dy_data,
                                             Convolution convolution,
                                             cudnnConvolutionBwdFilterAlgo_t algorithm, void* workspace,
                                             size_t bytes, const void* beta, Filter dw, void* dw_data) {
  return guarded([&] {
    convolve(handle, kBackwardFilter, {x, dw, dy, convolution}, {x_data, dw_data, dy_data}, algorithm,
             workspace, bytes, alpha, beta);
  });
}
