// Which simulated GPUs there are, and what they say about themselves.
#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <numeric>
#include <string_view>
#include <vector>

#include <ringlet/cuda/sim/state.hpp>

namespace ringlet::sim {
namespace {

constexpr int kGpus = 8;
// Launchers size their grids by it. Few of them keep the grids small, and make the kernels' loops stride.
constexpr int kMultiprocessors = 4;
constexpr int kL2Bytes = 1 << 20;

constinit thread_local int current_gpu = 0;

// As in CUDA, the list ends before its first bad entry, and a repeated entry spoils it.
std::vector<int> visible_gpus() {
  std::vector<int> gpus;
  const char* variable = std::getenv("CUDA_VISIBLE_DEVICES");
  if (variable == nullptr) {
    gpus.resize(kGpus);
    std::iota(gpus.begin(), gpus.end(), 0);
    return gpus;
  }
  for (std::string_view rest = variable; !rest.empty();) {
    rest.remove_prefix(std::min(rest.find_first_not_of(' '), rest.size()));
    int gpu = -1;
    std::from_chars(rest.data(), rest.data() + rest.size(), gpu);
    if (gpu < 0 || gpu >= kGpus) break;
    if (std::ranges::count(gpus, gpu) > 0) return {};
    gpus.push_back(gpu);
    rest.remove_prefix(std::min(rest.find(','), rest.size() - 1) + 1);
  }
  return gpus;
}

cudaError_t check_gpu(int gpu) {
  if (gpu >= 0 && gpu < std::ssize(visible_gpus())) return cudaSuccess;
  return refuse(cudaErrorInvalidDevice, fmt::format("there is no simulated GPU {}", gpu));
}

}  // namespace

int physical_gpu() {
  const std::vector<int> gpus = visible_gpus();
  return current_gpu < std::ssize(gpus) ? gpus[current_gpu] : -1;
}

int most_shared_bytes() {
  if (switches.capability < 80) return 64 << 10;
  if (switches.capability == 80 || switches.capability == 87) return 163 << 10;
  return switches.capability >= 90 && switches.capability < 120 ? kLargestSharedBytes : 99 << 10;
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = static_cast<int>(visible_gpus().size());
  return *count > 0 ? cudaSuccess : refuse(cudaErrorNoDevice, "CUDA_VISIBLE_DEVICES names no simulated GPU");
}

cudaError_t cudaSetDevice(int gpu) {
  const cudaError_t status = check_gpu(gpu);
  if (status == cudaSuccess) current_gpu = gpu;
  return status;
}

cudaError_t cudaGetDevice(int* gpu) {
  *gpu = current_gpu;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int gpu) {
  if (const cudaError_t status = check_gpu(gpu)) return status;
  *properties = {"Simulated GPU", switches.capability / 10, switches.capability % 10, kMultiprocessors};
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int gpu) {
  *value = [&] {
    switch (attribute) {
      case cudaDevAttrMaxSharedMemoryPerBlockOptin:
        return most_shared_bytes();
      case cudaDevAttrComputeCapabilityMajor:
        return switches.capability / 10;
      case cudaDevAttrComputeCapabilityMinor:
        return switches.capability % 10;
      case cudaDevAttrL2CacheSize:
        return kL2Bytes;
      default:
        return 0;
    }
  }();
  return check_gpu(gpu);
}

}  // namespace ringlet::sim
