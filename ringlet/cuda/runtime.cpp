#include <ringlet/cuda/runtime.hpp>

#include <map>
#include <mutex>
#include <string>
#include <utility>

#include <ringlet/core/error.hpp>

namespace ringlet::RINGLET_GPU {

void fail_with(cudaError_t status, const char* what) {
  const std::string cause = cudaGetErrorString(status);
  cudaGetLastError();  // it is reported here, so later calls need not repeat it
  if (status == cudaErrorMemoryAllocation) fail<OutOfMemory>("{}: {}", what, cause);
  fail("{}: {}", what, cause);
}

void allow_dynamic_shared(const void* kernel, size_t bytes) {
  static std::mutex mutex;
  static std::map<std::pair<int, const void*>, size_t> allowed_by_gpu_and_kernel;

  int gpu = 0;
  check(cudaGetDevice(&gpu), "finding the current GPU");
  const std::lock_guard lock(mutex);
  size_t& allowed = allowed_by_gpu_and_kernel[{gpu, kernel}];
  if (bytes <= allowed) return;
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, static_cast<int>(bytes)),
        "reserving shared memory for a kernel");
  allowed = bytes;
}

}  // namespace ringlet::RINGLET_GPU
