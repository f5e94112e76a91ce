// The process group over Gloo's TCP transport.
#include <gloo/allgather.h>
#include <gloo/allreduce.h>
#include <gloo/alltoall.h>
#include <gloo/barrier.h>
#include <gloo/broadcast.h>
#include <gloo/common/error.h>
#include <gloo/reduce.h>
#include <gloo/rendezvous/context.h>
#include <gloo/transport/tcp/device.h>

#include <ringlet/comm/combine.hpp>
#include <ringlet/comm/control/bytes.hpp>
#include <ringlet/comm/team_group.hpp>
#include <ringlet/core/environment.hpp>
#include <ringlet/core/error.hpp>
#include <ringlet/core/waiting.hpp>

namespace ringlet::comm {
namespace {

// The watchdog decides when a wait is too long, since it knows whether a rank is saving.
constexpr std::chrono::hours kNoTimeout{24 * 20};

// While it connects, Gloo has every rank set the same number of keys, so setting one can be a collective.
class TeamStore final : public gloo::rendezvous::Store {
 public:
  explicit TeamStore(const Team& team) : team_(team) {}

  void set(const std::string& key, const std::vector<char>& data) override {
    for (const std::string& packed : team_.all_gather(pack({key, {data.begin(), data.end()}}))) {
      const std::vector<std::string> entry = unpack(packed, 2);
      entries_[entry[0]].assign(entry[1].begin(), entry[1].end());
    }
  }

  std::vector<char> get(const std::string& key) override { return entries_.at(key); }

  using Store::wait;
  void wait(const std::vector<std::string>& /*keys*/) override {}

 private:
  Team team_;
  std::map<std::string, std::vector<char>> entries_;
};

std::shared_ptr<gloo::transport::Device> open_device(const std::string& address) {
  gloo::transport::tcp::attr where;
  where.iface = variable("GLOO_SOCKET_IFNAME");
  if (where.iface.empty()) where.hostname = address;
  try {
    return gloo::transport::tcp::CreateDevice(where);
  } catch (const std::exception& error) {
    fail<InputError>(
        "Gloo cannot use {}: set GLOO_SOCKET_IFNAME to an interface that reaches the other hosts ({})",
        where.iface + where.hostname, error.what());
  }
}

// Gloo takes the store by reference before April 2025, and shares in it since.
template <class Context>
void connect(Context& context, const std::shared_ptr<TeamStore>& store,
             std::shared_ptr<gloo::transport::Device>& device) {
  if constexpr (requires { context.connectFullMesh(store, device); }) {
    context.connectFullMesh(store, device);
  } else {
    context.connectFullMesh(*store, device);
  }
}

gloo::AllreduceOptions::Func reduction(ReduceOp op) {
  return [op](void* out, const void* a, const void* b, size_t count) {
    combine(op, static_cast<const float*>(a), static_cast<const float*>(b), static_cast<float*>(out), count);
  };
}

// What all groups of a process share. Closing a group's connections would fail a rank that is still in its
// last collective, so they stay until the last group goes, which is after all ranks have finished.
struct Transport {
  std::shared_ptr<gloo::transport::Device> device;
  std::vector<std::shared_ptr<gloo::Context>> contexts;
};

class GlooGroup final : public HostGroup {
 public:
  GlooGroup(const Team& team, std::shared_ptr<Transport> transport)
      : HostGroup(team),
        transport_(std::move(transport)),
        context_(std::make_shared<gloo::rendezvous::Context>(rank(), size())) {
    context_->setTimeout(kNoTimeout);
    transport_->contexts.push_back(context_);
    guarded([&] { connect(*context_, std::make_shared<TeamStore>(team), transport_->device); });
  }

  const char* name() const override { return "gloo"; }

 private:
  template <class Work>
  static void guarded(const Work& work) {
    const Waiting waiting;
    try {
      work();
    } catch (const gloo::Exception& error) {
      fail_unless_explained(fmt::format("Gloo: {}", error.what()));
    }
  }

  // Gloo pairs a send with a receive of the same tag, so different calls never exchange data.
  template <class Options>
  Options options_for(uint32_t tag) const {
    Options options(context_);
    options.setTag(tag);
    return options;
  }

  void run_on_host(const Collective& collective, uint32_t tag, Bytes input, Bytes output) override {
    guarded([&] {
      switch (collective.kind) {
        case Collective::Kind::all_reduce:
          return reduce_everywhere(floats(output), collective.op, tag);
        case Collective::Kind::reduce:
          return reduce_on(collective.root, floats(input), floats(output), collective.op, tag);
        case Collective::Kind::broadcast:
          return copy_from(collective.root, output, tag);
        case Collective::Kind::all_gather:
          return gather(input, output, tag);
        case Collective::Kind::reduce_scatter:
          // Gloo's own needs buffers that are registered in advance. One reduce a share moves as many bytes.
          for (int root = 0; root < size(); ++root) {
            reduce_on(root, floats(input.subspan(root * output.size(), output.size())), floats(output),
                      collective.op, tag + root);
          }
          return;
        case Collective::Kind::all_to_all:
          return trade(input, output, tag);
        case Collective::Kind::barrier:
          auto options = options_for<gloo::BarrierOptions>(tag);
          return gloo::barrier(options);
      }
    });
  }

  void reduce_everywhere(std::span<float> data, ReduceOp op, uint32_t tag) {
    auto options = options_for<gloo::AllreduceOptions>(tag);
    options.setOutput(data.data(), data.size());
    options.setReduceFunction(reduction(op));
    gloo::allreduce(options);
  }

  // Gloo writes partial sums into every rank's output, so it gets a copy.
  void reduce_on(int root, std::span<const float> input, std::span<float> output, ReduceOp op, uint32_t tag) {
    partial_.assign(input.begin(), input.end());
    auto options = options_for<gloo::ReduceOptions>(tag);
    options.setOutput(partial_.data(), partial_.size());
    options.setRoot(root);
    options.setReduceFunction(reduction(op));
    gloo::reduce(options);
    if (rank() == root) std::ranges::copy(partial_, output.begin());
  }

  void copy_from(int root, Bytes data, uint32_t tag) {
    auto options = options_for<gloo::BroadcastOptions>(tag);
    options.setOutput(data.data(), data.size());
    options.setRoot(root);
    gloo::broadcast(options);
  }

  void gather(Bytes input, Bytes output, uint32_t tag) {
    auto options = options_for<gloo::AllgatherOptions>(tag);
    if (input.data() != output.data() + rank() * input.size()) options.setInput(input.data(), input.size());
    options.setOutput(output.data(), output.size());
    gloo::allgather(options);
  }

  void trade(Bytes input, Bytes output, uint32_t tag) {
    auto options = options_for<gloo::AlltoallOptions>(tag);
    options.setInput(input.data(), input.size());
    options.setOutput(output.data(), output.size());
    gloo::alltoall(options);
  }

  std::shared_ptr<ProcessGroup> make_alike(const Team& team) const override {
    return std::make_shared<GlooGroup>(team, transport_);
  }

  std::shared_ptr<Transport> transport_;
  std::shared_ptr<gloo::rendezvous::Context> context_;
  std::vector<float> partial_;
};

}  // namespace

std::shared_ptr<ProcessGroup> make_gloo_group(const Team& team) {
  return std::make_shared<GlooGroup>(
      team, std::make_shared<Transport>(Transport{open_device(team.peers().address())}));
}

}  // namespace ringlet::comm
