// The part of NCCL 2's interface that Ringlet uses. It is declared here so that a build needs no nccl.h; a
// test compares it with the real header.
#pragma once

#include <cstddef>

namespace ringlet::comm::nccl {

struct Communicator;
struct UniqueId {
  char bytes[128];
};

enum class Result { success = 0, invalid_usage = 5, in_progress = 7 };
enum class Type { bytes = 1, f32 = 7 };
enum class Op { sum = 0, max = 2, min = 3 };

struct Library {
  using Comm = Communicator*;
  using Stream = void*;

  Result (*get_unique_id)(UniqueId*);
  Result (*init_rank)(Comm*, int size, UniqueId, int rank);
  Result (*destroy)(Comm);
  Result (*get_async_error)(Comm, Result*);
  const char* (*get_error_string)(Result);
  const char* (*get_last_error)(Comm);

  Result (*all_reduce)(const void* in, void* out, size_t count, Type, Op, Comm, Stream);
  Result (*reduce)(const void* in, void* out, size_t count, Type, Op, int root, Comm, Stream);
  Result (*broadcast)(const void* in, void* out, size_t count, Type, int root, Comm, Stream);
  Result (*all_gather)(const void* in, void* out, size_t in_count, Type, Comm, Stream);
  Result (*reduce_scatter)(const void* in, void* out, size_t out_count, Type, Op, Comm, Stream);
  Result (*send)(const void* in, size_t count, Type, int peer, Comm, Stream);
  Result (*receive)(void* out, size_t count, Type, int peer, Comm, Stream);
  Result (*group_start)();
  Result (*group_end)();
};

// Opens libnccl on first use; on the simulator, the double that the tests build.
const Library& library();

}  // namespace ringlet::comm::nccl
