// The process group of the shared-memory ring.
#include <ringlet/comm/shm/mesh.hpp>
#include <ringlet/comm/shm/ring.hpp>
#include <ringlet/comm/shm/shared_memory.hpp>
#include <ringlet/comm/team_group.hpp>
#include <ringlet/core/error.hpp>

namespace ringlet::comm {
namespace {

// The first member makes the memory, and keeps it until the others have opened it.
std::unique_ptr<SharedMemory> share_channels(const Team& team, int count) {
  const size_t bytes = sizeof(Channel) * count;
  auto memory = team.rank() == 0 ? std::make_unique<SharedMemory>(bytes) : nullptr;
  const std::string path = team.broadcast(memory ? memory->path() : "");
  try {
    if (!memory) memory = std::make_unique<SharedMemory>(path, bytes);
  } catch (const Error& error) {
    fail_unless_explained(fmt::format("{}; --backend gloo needs none", error.what()));
  }
  team.all_gather("");
  return memory;
}

class ShmGroup final : public HostGroup {
 public:
  ShmGroup(const Team& team, bool crowded)
      : HostGroup(team),
        crowded_(crowded),
        memory_(share_channels(team, size())),
        ring_({static_cast<Channel*>(memory_->data()), static_cast<size_t>(size())}, rank(), !crowded) {}

  const char* name() const override { return "shm"; }
  std::optional<int64_t> bytes_sent() const override {
    return ring_.bytes_sent() + (mesh_ ? mesh_->bytes_sent() : 0);
  }

 private:
  void run_on_host(const Collective& collective, uint32_t tag, Bytes input, Bytes output) override {
    ring_.set_tag(tag);
    switch (collective.kind) {
      case Collective::Kind::all_reduce:
        return ring_.all_reduce(floats(output), collective.op);
      case Collective::Kind::reduce:
        return ring_.reduce(floats(output), collective.root, collective.op);
      case Collective::Kind::broadcast:
        return ring_.broadcast(output, collective.root);
      case Collective::Kind::all_gather:
        return ring_.all_gather(input, output);
      case Collective::Kind::reduce_scatter:
        return ring_.reduce_scatter(floats(input), floats(output), collective.op);
      case Collective::Kind::all_to_all:
        return mesh().all_to_all(tag, input, output);
      case Collective::Kind::barrier:
        return ring_.barrier();
    }
  }

  // Most jobs never need it.
  Mesh& mesh() {
    if (mesh_) return *mesh_;
    mesh_memory_ = share_channels(team(), size() * size());
    return mesh_.emplace(static_cast<Channel*>(mesh_memory_->data()), rank(), size(), !crowded_);
  }

  std::shared_ptr<ProcessGroup> make_alike(const Team& team) const override {
    return make_shm_group(team, crowded_);
  }

  bool crowded_;
  std::unique_ptr<SharedMemory> memory_, mesh_memory_;
  Ring ring_;
  std::optional<Mesh> mesh_;
};

}  // namespace

std::shared_ptr<ProcessGroup> make_shm_group(const Team& team, bool crowded) {
  return std::make_shared<ShmGroup>(team, crowded);
}

}  // namespace ringlet::comm
