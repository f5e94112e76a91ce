// Finds the GPUs, and says why one cannot be used and what to do about it.
#pragma once

#include <string>

#include <ringlet/core/backend.hpp>
#include <ringlet/cuda/runtime.hpp>

namespace ringlet::RINGLET_GPU {

struct Gpu {
  std::string name;
  int multiprocessors = 0;
  int architecture = 0;  // of the kernels that it runs, which may be older than its own
};

// The GPU's own: 90 for sm_90.
int architecture_of(int gpu);

// Makes the chosen GPU this thread's current one. Throws if it cannot be used, or lacks the precision.
Gpu open_gpu(const BackendOptions& options);

inline const char* precision_name(Precision precision) {
  if (precision == Precision::fp32) return "fp32";
  return precision == Precision::tf32 ? "tf32" : "bf16";
}

// The cause and the remedy of an error from CUDA's first calls.
std::string explain_startup_error(cudaError_t status);

}  // namespace ringlet::RINGLET_GPU
