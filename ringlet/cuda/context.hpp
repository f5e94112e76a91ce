// What the host code that launches a kernel needs to know.
#pragma once

#include <ringlet/core/backend.hpp>
#include <ringlet/cuda/runtime.hpp>

namespace ringlet::RINGLET_GPU {

struct Context {
  cudaStream_t stream;
  Backend& memory;  // for Scratch
  Precision precision;
  int multiprocessors;
  int architecture;  // 90 for sm_90
};

}  // namespace ringlet::RINGLET_GPU
