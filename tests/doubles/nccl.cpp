// A double of libnccl for simulated GPUs in several processes of one host. Where the real one would hang or
// give wrong numbers because a rule was broken, this one says which rule.
#include <nccl.h>

#include <atomic>
#include <condition_variable>
#include <cstdlib>
#include <fstream>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include <tests/doubles/nccl_room.hpp>
#include <tests/doubles/support.hpp>

using namespace ringlet::doubles;
using Kind = Call::Kind;

namespace {

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// As in the real one, the file never overrides the environment.
void read_configuration() {
  std::ifstream file(variable("NCCL_CONF_FILE"));
  for (std::string line; std::getline(file, line);) {
    const size_t equals = line.find('=');
    if (line.starts_with('#') || equals == std::string::npos) continue;
    setenv(line.substr(0, equals).c_str(), &line[equals + 1], 0);
  }
}

const std::string& host_id() {
  static const std::string id = variable("NCCL_HOSTID");  // the real one reads it only once, too
  return id;
}

// A simulated stream moves only when its host waits for it, and the host may be waiting for something else. A
// GPU would have joined the collective by itself, so after a while this thread does.
void attend_to_peers(const std::stop_token& stop, const Room* room) {
  std::mutex mutex;
  std::condition_variable_any sleeper;
  std::unique_lock lock(mutex);
  for (int ticks_awaited = 0; !stop.stop_requested();) {
    sleeper.wait_for(lock, stop, std::chrono::milliseconds(10), [] { return false; });
    ticks_awaited = room->is_awaited() ? ticks_awaited + 1 : 0;
    if (ticks_awaited > 5) simulator().attend_to_peers();
  }
}

}  // namespace

struct ncclComm {
  // Queued and captured collectives each hold it.
  std::shared_ptr<Room> room;
  std::atomic<ncclResult_t> error = ncclSuccess;
  std::jthread attendant{attend_to_peers, room.get()};
};

namespace {

// Over all communicators of the process.
struct Order {
  uint64_t issued = 0, latest_eager = 0, under_way = 0;
} order;

struct Collective {
  ncclComm_t communicator;
  std::shared_ptr<Room> room;
  Call call;
  const std::byte* input;  // null on a rank that has none; so is `output`
  std::byte* output;
  uint64_t number = ++order.issued;

  size_t input_bytes() const { return call.bytes() * (call.scatters() ? room->size() : 1); }
  size_t output_bytes() const { return call.bytes() * (call.gathers() ? room->size() : 1); }

  void check_buffers() const {
    require(input == nullptr || simulator().is_device_memory(input, input_bytes()),
            "the input is not device memory");
    require(output == nullptr || simulator().is_device_memory(output, output_bytes()),
            "the output is not device memory");
    if (input == nullptr || output == nullptr) return;
    const size_t own_part = room->rank() * call.bytes();
    const bool in_place = input + (call.kind == Kind::reduce_scatter ? own_part : 0) ==
                          output + (call.kind == Kind::all_gather ? own_part : 0);
    require(in_place || input + input_bytes() <= output || output + output_bytes() <= input,
            "the input and the output overlap, but not as a call in place does");
  }

  void begin() const {
    require(order.under_way == 0 && (call.captured || number > order.latest_eager),
            call.describe() + " is not ordered by its stream against another collective, which can deadlock");
    order.under_way = number;
    if (!call.captured) order.latest_eager = number;
    if (input != nullptr) simulator().reads("NCCL", input, input_bytes());
    if (output != nullptr) simulator().writes("NCCL", output, output_bytes());
  }

  bool operator()() const {
    if (communicator->error != ncclSuccess) return true;
    try {
      if (order.under_way != number) begin();
      if (!room->attempt(call, input, output)) return false;
    } catch (const std::exception& error) {
      std::fprintf(stderr, "NCCL (a double): %s\n", error.what());
      order.under_way = 0;
      last_refusal = error.what();
      communicator->error = ncclInvalidUsage;
      throw;
    }
    order.under_way = 0;
    return true;
  }
};

ncclResult_t queue(const char* function, Call call, const void* input, void* output, ncclComm_t communicator,
                   cudaStream_t stream) {
  return guarded(function, ncclInvalidArgument, [&] {
    require(communicator != nullptr, "there is no communicator");
    const Room& room = *communicator->room;
    require(call.root >= 0 && call.root < room.size(), "the root is not a rank");
    const bool moves_only = call.kind == Kind::broadcast || call.gathers();
    require(moves_only || (call.type == ncclFloat32 &&
                           (call.op == ncclSum || call.op == ncclMax || call.op == ncclMin)),
            "only the sum, maximum and minimum of floats are known here");
    if (call.count == 0) return;

    const bool has_input = call.kind != Kind::broadcast || room.rank() == call.root;
    const bool has_output = call.kind != Kind::reduce || room.rank() == call.root;
    require((input != nullptr || !has_input) && (output != nullptr || !has_output), "a buffer is null");
    call.captured = simulator().is_capturing(stream);
    const Collective collective{communicator, communicator->room, call,
                                has_input ? static_cast<const std::byte*>(input) : nullptr,
                                has_output ? static_cast<std::byte*>(output) : nullptr};
    collective.check_buffers();
    simulator().queue_collective(stream, collective);
  });
}

struct Transfer {
  const std::byte* buffer;
  size_t count;
  ncclDataType_t type;
  int peer;
  ncclComm_t communicator;
  cudaStream_t stream;
};

struct Group {
  std::vector<Transfer> sends, receives;
};
std::optional<Group> open_group;

ncclResult_t add_transfer(std::vector<Transfer> Group::* list, const Transfer& transfer) {
  return guarded("ncclSend or ncclRecv", ncclInvalidUsage, [&] {
    require(open_group.has_value(), "outside a group, ranks that all send first would wait for ever");
    ((*open_group).*list).push_back(transfer);
  });
}

// Of all that sends and receives can express, only the all-to-all of one buffer is known here.
void require_all_to_all(const std::vector<Transfer>& transfers, const Transfer& model) {
  require(std::ssize(transfers) == model.communicator->room->size(), "a group lacks a send or a receive");
  const size_t bytes = Call{Kind::all_to_all, model.count, model.type}.bytes();
  for (int peer = 0; const Transfer& each : transfers) {
    require(each.peer == peer && each.buffer == transfers[0].buffer + peer * bytes &&
                each.count == model.count && each.type == model.type &&
                each.communicator == model.communicator && each.stream == model.stream,
            "the group is no all-to-all");
    ++peer;
  }
}

}  // namespace

ncclResult_t ncclGroupStart() {
  open_group.emplace();
  return ncclSuccess;
}

ncclResult_t ncclSend(const void* input, size_t count, ncclDataType_t type, int peer, ncclComm_t communicator,
                      cudaStream_t stream) {
  return add_transfer(&Group::sends,
                      {static_cast<const std::byte*>(input), count, type, peer, communicator, stream});
}

ncclResult_t ncclRecv(void* output, size_t count, ncclDataType_t type, int peer, ncclComm_t communicator,
                      cudaStream_t stream) {
  return add_transfer(&Group::receives,
                      {static_cast<std::byte*>(output), count, type, peer, communicator, stream});
}

ncclResult_t ncclGroupEnd() {
  const Group group = open_group.value_or(Group());
  open_group.reset();
  const ncclResult_t result = guarded(__func__, ncclInvalidUsage, [&] {
    require(!group.sends.empty(), "the group has no send");
    require_all_to_all(group.sends, group.sends[0]);
    require_all_to_all(group.receives, group.sends[0]);
  });
  if (result != ncclSuccess) return result;
  const Transfer& first = group.sends[0];
  return queue(__func__, {Kind::all_to_all, first.count, first.type}, first.buffer,
               const_cast<std::byte*>(group.receives[0].buffer), first.communicator, first.stream);
}

const char* ncclGetErrorString(ncclResult_t result) {
  return result == ncclSuccess        ? "no error"
         : result == ncclInvalidUsage ? "invalid usage"
                                      : "invalid argument";
}

const char* ncclGetLastError(ncclComm_t /*unused*/) { return last_refusal.c_str(); }

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  return guarded(__func__, ncclInvalidUsage, [&] { *id = Room::make_id(); });
}

ncclResult_t ncclCommInitRank(ncclComm_t* communicator, int size, ncclUniqueId id, int rank) {
  if (rank < 0 || rank >= size || size > Room::kSeats) return ncclInvalidArgument;
  read_configuration();
  for (const char* name : {"NCCL_ALGO", "NCCL_NET", "NCCL_SOCKET_IFNAME"}) {
    if (variable("NCCL_DEBUG") != "INFO" || variable(name).empty()) continue;
    std::fprintf(stderr, "NCCL INFO %s set by environment to %s\n", name, variable(name).c_str());
  }
  return guarded(__func__, ncclInvalidUsage, [&] {
    const std::string network = variable("NCCL_NET");
    require(network.empty() || network == "Socket", "network " + network + " not found");
    *communicator =
        new ncclComm{std::make_shared<Room>(id, rank, size, host_id(), simulator().physical_gpu())};
  });
}

ncclResult_t ncclCommDestroy(ncclComm_t communicator) {
  return guarded(__func__, ncclInvalidUsage, [&] {
    simulator().synchronize();
    if (communicator->room.use_count() > 1) {
      std::fputs("ncclCommDestroy (a double): a graph still holds the communicator, so NCCL would hang\n",
                 stderr);
      std::abort();
    }
    communicator->room->leave();
    delete communicator;
  });
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t communicator, ncclResult_t* error) {
  *error = communicator->error;
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* input, void* output, size_t count, ncclDataType_t type, ncclRedOp_t op,
                           ncclComm_t communicator, cudaStream_t stream) {
  return queue(__func__, {Kind::all_reduce, count, type, op}, input, output, communicator, stream);
}

ncclResult_t ncclReduce(const void* input, void* output, size_t count, ncclDataType_t type, ncclRedOp_t op,
                        int root, ncclComm_t communicator, cudaStream_t stream) {
  return queue(__func__, {Kind::reduce, count, type, op, root}, input, output, communicator, stream);
}

ncclResult_t ncclReduceScatter(const void* input, void* output, size_t count, ncclDataType_t type,
                               ncclRedOp_t op, ncclComm_t communicator, cudaStream_t stream) {
  return queue(__func__, {Kind::reduce_scatter, count, type, op}, input, output, communicator, stream);
}

ncclResult_t ncclBroadcast(const void* input, void* output, size_t count, ncclDataType_t type, int root,
                           ncclComm_t communicator, cudaStream_t stream) {
  return queue(__func__, {Kind::broadcast, count, type, ncclSum, root}, input, output, communicator, stream);
}

ncclResult_t ncclAllGather(const void* input, void* output, size_t count, ncclDataType_t type,
                           ncclComm_t communicator, cudaStream_t stream) {
  return queue(__func__, {Kind::all_gather, count, type}, input, output, communicator, stream);
}
