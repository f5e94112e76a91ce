#include <ringlet/comm/nccl/library.hpp>

#include <filesystem>

#include <ringlet/core/backend.hpp>
#include <ringlet/core/cuda_version.hpp>
#include <ringlet/core/error.hpp>
#include <ringlet/core/shared_library.hpp>

namespace ringlet::comm::nccl {
namespace {

SharedLibrary open_file() {
  constexpr const char* kName = "libnccl.so.2";
  if (backend().device() != Device::sim) {
    return {kName,
            fmt::format("Install NCCL (the package libnccl2, or pip install {}), or use --backend shm or "
                        "gloo, which copy through the host.",
                        wheel_of("nccl")),
            [](const SharedLibrary& copy) { return driver_objection(cuda_of_nccl(copy)); }};
  }
  // The real one would hand the simulator's addresses to a real GPU.
  const auto path = std::filesystem::read_symlink("/proc/self/exe").parent_path() / "../doubles" / kName;
  if (!exists(path)) {
    fail<InputError>("this build has no double of NCCL for the simulator: use --backend shm");
  }
  return {path.string(), "Build the target ringlet_doubles again."};
}

Library load() {
  const SharedLibrary file = open_file();
  Library loaded{};
  const auto bind = [&]<class Function>(Function*& pointer, const char* name) {
    pointer = file.function<Function>(name);
  };
  bind(loaded.get_unique_id, "ncclGetUniqueId");
  bind(loaded.init_rank, "ncclCommInitRank");
  bind(loaded.destroy, "ncclCommDestroy");
  bind(loaded.get_async_error, "ncclCommGetAsyncError");
  bind(loaded.get_error_string, "ncclGetErrorString");
  bind(loaded.get_last_error, "ncclGetLastError");
  bind(loaded.all_reduce, "ncclAllReduce");
  bind(loaded.reduce, "ncclReduce");
  bind(loaded.broadcast, "ncclBroadcast");
  bind(loaded.all_gather, "ncclAllGather");
  bind(loaded.reduce_scatter, "ncclReduceScatter");
  bind(loaded.send, "ncclSend");
  bind(loaded.receive, "ncclRecv");
  bind(loaded.group_start, "ncclGroupStart");
  bind(loaded.group_end, "ncclGroupEnd");
  return loaded;
}

}  // namespace

const Library& library() {
  static const Library loaded = load();
  return loaded;
}

}  // namespace ringlet::comm::nccl
