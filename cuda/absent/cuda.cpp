// Stands in for the cuda device in a build that has none.
#include <ringlet/core/error.hpp>
#include <ringlet/cuda/devices.hpp>
#include <ringlet/cuda/presence.hpp>

namespace ringlet::cuda {
namespace {

constexpr const char* kRemedy =
    "install the CUDA Toolkit (12 or newer), put nvcc on PATH, and build again with -DRINGLET_CUDA=ON";

}  // namespace

GpuSurvey survey_gpus() {
  if (!gpu_expected()) return {};
  return {.problem = fmt::format("this machine has an NVIDIA GPU, but this build has no CUDA: {}", kRemedy)};
}

std::unique_ptr<Backend> make_backend(const BackendOptions& /*options*/) {
  fail<InputError>("this build has no cuda device: {}", kRemedy);
}

}  // namespace ringlet::cuda
