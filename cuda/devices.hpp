// The two devices that this folder builds from the same sources: real GPUs, and the simulator.
// In a build without one of them, its `make_backend` throws an InputError that says how to get it.
#pragma once

#include <memory>
#include <string>

#include <ringlet/core/backend.hpp>

namespace ringlet {

struct GpuSurvey {
  int usable = 0;  // among those that CUDA_VISIBLE_DEVICES allows
  // Not empty when the machine has an NVIDIA GPU that cannot be used: the cause and its remedy.
  std::string problem;
};

namespace cuda {
GpuSurvey survey_gpus();
std::unique_ptr<Backend> make_backend(const BackendOptions& options);
}  // namespace cuda

namespace sim {
// Eight simulated GPUs, or as many as CUDA_VISIBLE_DEVICES lists.
GpuSurvey survey_gpus();
std::unique_ptr<Backend> make_backend(const BackendOptions& options);
}  // namespace sim

}  // namespace ringlet
