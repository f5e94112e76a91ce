// A double of the driver's libcuda that knows only its version, which a test sets in DRIVER_CUDA.
#include <cuda.h>

#include <cstdlib>

CUresult cuDriverGetVersion(int* version) {
  const char* chosen = std::getenv("DRIVER_CUDA");
  if (chosen == nullptr) return CUDA_ERROR_STUB_LIBRARY;
  *version = static_cast<int>(std::strtol(chosen, nullptr, 10));
  return CUDA_SUCCESS;
}
