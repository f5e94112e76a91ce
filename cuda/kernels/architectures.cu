// Which GPUs this build's kernels can run on. Only a file that nvcc compiles can tell.
#include <initializer_list>

#include <ringlet/cuda/kernels/kernels.hpp>

namespace ringlet::RINGLET_GPU {
namespace {

__global__ void empty_kernel() {}

}  // namespace

int compiled_architecture(int architecture) {
#ifdef __CUDA_ARCH_LIST__
  int newest = 0;
  for (const int compiled : {__CUDA_ARCH_LIST__}) {  // ascending, with 900 for sm_90
    if (compiled / 10 <= architecture) newest = compiled / 10;
  }
  return newest;
#else
  return architecture;
#endif
}

cudaError_t try_kernel(cudaStream_t stream) {
  return queue_kernel(empty_kernel, dim3(1), dim3(1), 0, stream);
}

}  // namespace ringlet::RINGLET_GPU
