// What the process groups share: the ledger, subgroups, and for those that run on the host, staging.
#pragma once

#include <cstddef>
#include <span>

#include <ringlet/comm/groups.hpp>

namespace ringlet::comm {

class TeamGroup : public ProcessGroup {
 protected:
  explicit TeamGroup(const Team& team) : ProcessGroup(team.rank(), team.size()), team_(team) {}

  // Runs or queues a collective that is a barrier or has elements.
  virtual void run(const Collective& collective, uint32_t tag) = 0;
  // A group of the same kind, for two ranks or more.
  virtual std::shared_ptr<ProcessGroup> make_alike(const Team& team) const = 0;

  const Team& team() const { return team_; }

 private:
  void start(const Collective& collective) final;
  std::shared_ptr<ProcessGroup> split(const std::vector<int>& ranks) final;

  Team team_;
};

// Its collectives work on host memory and are over when they return. A GPU's tensors go there and back.
class HostGroup : public TeamGroup {
 public:
  bool capturable() const final { return false; }

 protected:
  using TeamGroup::TeamGroup;
  using Bytes = std::span<std::byte>;

  // An in-place collective has the same input and output.
  virtual void run_on_host(const Collective& collective, uint32_t tag, Bytes input, Bytes output) = 0;

  static std::span<float> floats(Bytes bytes) {
    return {reinterpret_cast<float*>(bytes.data()), bytes.size() / sizeof(float)};
  }

 private:
  void run(const Collective& collective, uint32_t tag) final;

  std::vector<std::byte> staged_;
};

}  // namespace ringlet::comm
