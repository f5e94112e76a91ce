// Launches: their limits are checked at once, and the kernel runs when its stream gets to it.
#include <cstring>
#include <map>
#include <memory>
#include <optional>

#include <ringlet/cuda/sim/global_memory.hpp>
#include <ringlet/cuda/sim/scheduler.hpp>
#include <ringlet/cuda/sim/streams.hpp>
#include <ringlet/cuda/sim/symbols.hpp>

namespace ringlet::sim {
namespace {

// As __launch_bounds__ in builtins.hpp leaves it, or 0. The padding between functions may add a few no-ops.
unsigned launch_bound(const void* kernel) {
#ifdef __aarch64__
  constexpr uint32_t kNoOp = 0xd503201f;
#else
  constexpr uint8_t kNoOp = 0x90;
#endif
  unsigned no_ops = 0;
  for (const auto* code = static_cast<decltype(&kNoOp)>(kernel); *--code == kNoOp;) ++no_ops;
  return no_ops / 4;
}

// What a GPU's compiler records about a kernel, and what its launcher has asked for.
struct Limits {
  unsigned threads;
  size_t static_shared_bytes;
  std::optional<size_t> dynamic_shared_bytes;
};

// With the lock.
Limits& limits_of(const void* kernel) {
  auto& known = the<std::map<const void*, Limits>>();
  if (const auto found = known.find(kernel); found != known.end()) return found->second;
  return known[kernel] = {launch_bound(kernel), static_shared_bytes(address_of(kernel))};
}

bool within(dim3 size, dim3 limit) {
  return size.x > 0 && size.y > 0 && size.z > 0 && size.x <= limit.x && size.y <= limit.y &&
         size.z <= limit.z;
}

cudaError_t refuse_size(const KernelCall& call, const char* what, dim3 size) {
  return refuse(cudaErrorInvalidConfiguration,
                fmt::format("{}: a {} of ({}, {}, {}) is beyond a GPU's limits", kernel_name(call.kernel),
                            what, size.x, size.y, size.z));
}

cudaError_t refuse_kernel(const void* kernel, const std::string& excess) {
  return refuse(cudaErrorInvalidValue, fmt::format("{} has {}", kernel_name(kernel), excess));
}

cudaError_t check_launch(const KernelCall& call, dim3 grid, dim3 block, size_t shared_bytes) {
  constexpr size_t kMostArgumentBytes = 4096 + sizeof call.kernel;
  const unsigned threads = block.x * block.y * block.z;
  if (!within(grid, {0x7fffffff, 0xffff, 0xffff})) return refuse_size(call, "grid", grid);
  if (!within(block, {kMostThreads, kMostThreads, 64}) || threads > kMostThreads) {
    return refuse_size(call, "block", block);
  }
  if (call.bytes > kMostArgumentBytes) return refuse_kernel(call.kernel, "more than 4 KiB of arguments");

  const auto [most_threads, static_bytes, allowed_bytes] = limits_of(call.kernel);
  if (most_threads != 0 && threads > most_threads) {
    return refuse_kernel(call.kernel, fmt::format("__launch_bounds__({}), and gets a block of {} threads",
                                                  most_threads, threads));
  }
  if (shared_bytes > allowed_bytes.value_or(shared_bytes)) {
    return refuse_kernel(call.kernel, "more dynamic shared memory than it has asked for");
  }
  const std::string excess = shared_excess(static_bytes, shared_bytes, allowed_bytes.has_value());
  return excess.empty() ? cudaSuccess : refuse_kernel(call.kernel, excess);
}

}  // namespace

cudaError_t cudaFuncSetAttribute(const void* kernel, cudaFuncAttribute /*attribute*/, int value) {
  const Lock lock = lock_simulator();
  if (value < 0) return refuse_kernel(kernel, "asked for a negative size of shared memory");
  Limits& limits = limits_of(kernel);
  const std::string excess = shared_excess(limits.static_shared_bytes, value, true);
  if (!excess.empty()) return refuse_kernel(kernel, excess);
  limits.dynamic_shared_bytes = value;
  return cudaSuccess;
}

cudaError_t queue_call(const KernelCall& call, dim3 grid, dim3 block, size_t shared_bytes,
                       cudaStream_t stream) {
  Lock lock = lock_simulator();
  if (const cudaError_t status = check_launch(call, grid, block, shared_bytes)) return status;
  const Limits limits = limits_of(call.kernel);
  lock.unlock();

  const auto launch =
      std::make_shared<Launch>(Launch{call.kernel, call.invoke, grid, block, shared_bytes,
                                      limits.static_shared_bytes, limits.dynamic_shared_bytes.has_value()});
  launch->arguments.resize(call.bytes / sizeof(std::max_align_t) + 1);
  std::memcpy(launch->arguments.data(), call.arguments, call.bytes);
  return submit(stream, [launch] {
    if (!has_fault()) run_grid(*launch);
  });
}

}  // namespace ringlet::sim
