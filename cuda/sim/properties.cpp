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

std::string shared_excess(size_t static_bytes, size_t dynamic_bytes, bool opted_in) {
  if (static_bytes > kDefaultSharedBytes) {
    return fmt::format("{} bytes of static shared memory, and any GPU allows {}", static_bytes,
                       kDefaultSharedBytes);
  }
  const size_t limit = opted_in ? most_shared_bytes() : kDefaultSharedBytes;
  if (static_bytes + dynamic_bytes <= limit) return "";
  return fmt::format("{} bytes of dynamic and {} of static shared memory, and sm_{} has {}{}", dynamic_bytes,
                     static_bytes, switches.capability, limit,
                     opted_in ? "" : " for a kernel that asks for no more");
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
  *properties = {"Simulated GPU", switches.capability / 10, switches.capability % 10,
                 switches.multiprocessors};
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
