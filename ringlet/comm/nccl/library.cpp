#include <ringlet/comm/nccl/library.hpp>

#include <ringlet/core/shared_library.hpp>

namespace ringlet::comm::nccl {
namespace {

Library load() {
  const SharedLibrary file("libnccl.so.2",
                           "Install NCCL (the package libnccl2, or pip install nvidia-nccl-cu13), or use "
                           "--backend shm or gloo, which copy through the host.");
  Library loaded{};
  const auto bind = [&]<class Function>(Function*& pointer, const char* name) {
    pointer = file.function<Function>(name);
  };
  bind(loaded.get_unique_id, "ncclGetUniqueId");
  bind(loaded.init_rank, "ncclCommInitRank");
  bind(loaded.destroy, "ncclCommDestroy");
  bind(loaded.get_async_error, "ncclCommGetAsyncError");
  bind(loaded.get_error_string, "ncclGetErrorString");
  bind(loaded.all_reduce, "ncclAllReduce");
  bind(loaded.reduce, "ncclReduce");
  bind(loaded.broadcast, "ncclBroadcast");
  bind(loaded.all_gather, "ncclAllGather");
  bind(loaded.reduce_scatter, "ncclReduceScatter");
  return loaded;
}

}  // namespace

const Library& library() {
  static const Library loaded = load();
  return loaded;
}

}  // namespace ringlet::comm::nccl
