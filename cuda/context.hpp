// What the host code that launches a kernel needs to know.
#pragma once

#include <ringlet/core/backend.hpp>
#include <ringlet/cuda/runtime.hpp>

namespace ringlet::RINGLET_GPU {

inline constexpr int kTensorCoreArchitecture = 80;  // the first with tf32 and bf16

struct Context {
  cudaStream_t stream;
  Backend& backend;  // for Scratch, and for the kernels that another builds on
  Precision precision;
  int multiprocessors;
  int architecture;  // 90 for sm_90
};

}  // namespace ringlet::RINGLET_GPU
