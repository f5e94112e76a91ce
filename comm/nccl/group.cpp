// The process group over NCCL. Every group queues on the process's one communication stream, so all ranks run
// all collectives in one order, and two communicators cannot deadlock.
#include <unistd.h>

#include <cstdlib>
#include <exception>

#include <ringlet/comm/control/bytes.hpp>
#include <ringlet/comm/nccl/library.hpp>
#include <ringlet/comm/team_group.hpp>
#include <ringlet/core/backend.hpp>
#include <ringlet/core/error.hpp>
#include <ringlet/core/waiting.hpp>

namespace ringlet::comm {
namespace {

using nccl::library;
using nccl::Result;
using nccl::Type;

std::string describe(Result result, const char* doing) {
  return fmt::format("NCCL failed while {}: {}. NCCL_DEBUG=WARN shows the details", doing,
                     library().get_error_string(result));
}

void check(Result result, const char* doing) {
  if (result != Result::success) fail_unless_explained(describe(result, doing));
}

nccl::Op op_of(ReduceOp op) {
  return op == ReduceOp::sum ? nccl::Op::sum : op == ReduceOp::max ? nccl::Op::max : nccl::Op::min;
}

class NcclGroup final : public TeamGroup {
 public:
  explicit NcclGroup(const Team& team) : TeamGroup(team) {
    nccl::UniqueId id{};
    const nccl::Library& api = library();
    if (rank() == 0) check(api.get_unique_id(&id), "starting");
    id = from_bytes<nccl::UniqueId>(team.broadcast(bytes_of(id)));

    const Waiting waiting;
    const Result result = api.init_rank(&communicator_, size(), id, rank());
    if (result == Result::invalid_usage) {
      fail("{}. If two ranks have the same GPU, add --share-gpu", describe(result, "connecting"));
    }
    check(result, "connecting");

    // A network error only leaves the stream hanging, unless somebody asks.
    team.peers().set_probe(this, [this]() -> std::string {
      Result state = Result::success;
      library().get_async_error(communicator_, &state);
      return state == Result::success || state == Result::in_progress ? "" : describe(state, "running");
    });
  }

  // After an error the process is about to exit, and destroying would wait for collectives that never end.
  ~NcclGroup() override {
    team().peers().set_probe(this, nullptr);
    if (std::uncaught_exceptions() > 0) return;
    const Waiting waiting;
    library().destroy(communicator_);
  }

  const char* name() const override { return "nccl"; }
  bool capturable() const override { return true; }

 private:
  void run(const Collective& collective, uint32_t /*tag*/) override {
    Stream& stream = backend().communication_stream();
    stream.wait_for(backend().compute_stream());
    const Waiting waiting;  // the first call connects to the peers, and any call may find the queue full
    check(queue(collective, stream.handle()), "queueing a collective");
    if (collective.kind == Collective::Kind::barrier) stream.synchronize();
  }

  Result queue(const Collective& collective, void* stream) const {
    const auto& [kind, input, output, reduce_op, root] = collective;
    const nccl::Library& api = library();
    const nccl::Op op = op_of(reduce_op);
    void *in = input.raw_data(), *out = output.raw_data();
    switch (kind) {
      case Collective::Kind::all_reduce:
        return api.all_reduce(in, out, input.count(), Type::f32, op, communicator_, stream);
      case Collective::Kind::reduce:
        return api.reduce(in, out, input.count(), Type::f32, op, root, communicator_, stream);
      case Collective::Kind::broadcast:
        return api.broadcast(in, out, input.bytes(), Type::bytes, root, communicator_, stream);
      case Collective::Kind::all_gather:
        return api.all_gather(in, out, input.bytes(), Type::bytes, communicator_, stream);
      case Collective::Kind::reduce_scatter:
        return api.reduce_scatter(in, out, output.count(), Type::f32, op, communicator_, stream);
      case Collective::Kind::barrier:
        break;
    }
    // NCCL has no barrier, but no rank completes an all-reduce before all have begun it.
    return api.all_reduce(zero_.raw_data(), zero_.raw_data(), 1, Type::f32, op, communicator_, stream);
  }

  void join() override { backend().compute_stream().wait_for(backend().communication_stream()); }

  std::shared_ptr<ProcessGroup> make_alike(const Team& team) const override { return make_nccl_group(team); }

  Tensor zero_ = Tensor::zeros({1});
  nccl::Communicator* communicator_ = nullptr;
};

}  // namespace

void configure_nccl(int rank, bool share_gpu, bool one_host) {
  constexpr int kKeepUsers = 0, kReplace = 1;
  setenv("NCCL_ALGO", "Ring", kKeepUsers);
  // Otherwise calls could return before their work is on the stream.
  setenv("NCCL_COMM_BLOCKING", "1", kReplace);
  if (one_host) setenv("NCCL_SOCKET_IFNAME", "lo", kKeepUsers);
  if (!share_gpu) return;
  // NCCL refuses two ranks on one GPU of one host, so each rank claims a host of its own.
  setenv("NCCL_HOSTID", fmt::format("ringlet-{}-{}", rank, getpid()).c_str(), kReplace);
  setenv("NCCL_IB_DISABLE", "1", kKeepUsers);
}

std::shared_ptr<ProcessGroup> make_nccl_group(const Team& team) { return std::make_shared<NcclGroup>(team); }

}  // namespace ringlet::comm
