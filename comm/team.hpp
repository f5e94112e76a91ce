// The members of one group, and what they can do before, or without, a way to move tensors.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <ringlet/comm/control/peers.hpp>

namespace ringlet::comm {

class Team {
 public:
  // All ranks.
  explicit Team(Peers& peers);

  Peers& peers() const { return *peers_; }
  int rank() const { return rank_; }
  int size() const { return static_cast<int>(members_.size()); }

  // Every collective passes through here. Returns its tag.
  uint32_t record(Call call) const;

  // Collective: every member's bytes, in order.
  std::vector<std::string> all_gather(const std::string& bytes) const;
  // Collective: the first member's bytes.
  std::string broadcast(const std::string& bytes) const;
  // Collective: the team of `ranks`, on those ranks.
  std::optional<Team> subset(const std::vector<int>& ranks);
  // Collective, and the last one. --timeout does not apply, since the others may still have work.
  void end() const;

 private:
  std::vector<std::string> exchange(const Call& call, const std::string& bytes, int senders) const;

  Peers* peers_;
  std::vector<int> members_;  // their ranks in the world
  int rank_;
  uint32_t id_ = 0;
  uint32_t subsets_ = 0;
};

// For a rank that finds another call's tag on the data that it waits for.
[[noreturn]] void fail_on_wrong_tag();

}  // namespace ringlet::comm
