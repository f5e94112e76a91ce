// Launches: their limits are checked at once, and the kernel runs when its stream gets to it.
#include <cstring>
#include <map>
#include <memory>

#include <ringlet/cuda/sim/scheduler.hpp>
#include <ringlet/cuda/sim/streams.hpp>

namespace ringlet::sim {
namespace {

struct AllowedSharedBytes : std::map<const void*, size_t> {};

size_t allowed_shared_bytes(const void* kernel) {
  const Lock lock = lock_simulator();
  const auto found = the<AllowedSharedBytes>().find(kernel);
  if (found == the<AllowedSharedBytes>().end()) return kDefaultSharedBytes;
  return std::min<size_t>(found->second, most_shared_bytes());
}

bool within(dim3 size, dim3 limit) {
  return size.x > 0 && size.y > 0 && size.z > 0 && size.x <= limit.x && size.y <= limit.y &&
         size.z <= limit.z;
}

cudaError_t refuse_size(const KernelCall& call, const char* what, dim3 size) {
  const Lock lock = lock_simulator();
  return refuse(cudaErrorInvalidConfiguration,
                fmt::format("{}: a {} of ({}, {}, {}) is beyond a GPU's limits", kernel_name(call.kernel),
                            what, size.x, size.y, size.z));
}

}  // namespace

cudaError_t cudaFuncSetAttribute(const void* kernel, cudaFuncAttribute /*attribute*/, int value) {
  const Lock lock = lock_simulator();
  if (value < 0 || value > most_shared_bytes()) {
    return refuse(cudaErrorInvalidValue,
                  fmt::format("{} asks for {} bytes of shared memory, and sm_{} has {}", kernel_name(kernel),
                              value, switches.capability, most_shared_bytes()));
  }
  the<AllowedSharedBytes>()[kernel] = value;
  return cudaSuccess;
}

cudaError_t queue_call(const KernelCall& call, dim3 grid, dim3 block, size_t shared_bytes,
                       cudaStream_t stream) {
  constexpr size_t kMostArgumentBytes = 4096 + sizeof call.kernel;
  if (!within(grid, {0x7fffffff, 0xffff, 0xffff})) return refuse_size(call, "grid", grid);
  if (!within(block, {kMostThreads, kMostThreads, 64}) || block.x * block.y * block.z > kMostThreads) {
    return refuse_size(call, "block", block);
  }
  if (shared_bytes > allowed_shared_bytes(call.kernel) || call.bytes > kMostArgumentBytes) {
    return refuse(
        cudaErrorInvalidValue,
        fmt::format("{} has more shared memory or more arguments than it may", kernel_name(call.kernel)));
  }

  const auto launch = std::make_shared<Launch>(Launch{call.kernel, call.invoke, grid, block, shared_bytes});
  launch->arguments.resize(call.bytes / sizeof(std::max_align_t) + 1);
  std::memcpy(launch->arguments.data(), call.arguments, call.bytes);
  return submit(stream, [launch] {
    if (!has_fault()) run_grid(*launch);
  });
}

}  // namespace ringlet::sim
