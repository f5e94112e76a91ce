#include <ringlet/comm/team.hpp>

#include <algorithm>
#include <numeric>

#include <ringlet/comm/control/bytes.hpp>
#include <ringlet/core/waiting.hpp>

namespace ringlet::comm {

Team::Team(Peers& peers) : peers_(&peers), members_(peers.size()), rank_(peers.rank()) {
  std::iota(members_.begin(), members_.end(), 0);
}

uint32_t Team::record(Call call) const {
  call.group = id_;
  if (size() > 1) {
    peers_->record(call, members_[(rank_ + size() - 1) % size()], members_[(rank_ + 1) % size()]);
  }
  return call.tag();
}

std::vector<std::string> Team::all_gather(const std::string& bytes) const {
  const Waiting waiting;
  return exchange({Call::Kind::gather_bytes}, bytes, size());
}

std::string Team::broadcast(const std::string& bytes) const {
  const Waiting waiting;
  return std::move(exchange({Call::Kind::broadcast_bytes}, bytes, 1)[0]);
}

std::optional<Team> Team::subset(const std::vector<int>& ranks) {
  Team team = *this;
  team.members_.clear();
  std::string list;
  for (const int rank : ranks) {
    team.members_.push_back(members_[rank]);
    list += bytes_of(rank);
  }
  const Waiting waiting;
  exchange({.kind = Call::Kind::subgroup, .root = static_cast<int32_t>(hash_of(list)), .count = team.size()},
           "", size());

  team.id_ = hash_of(bytes_of(id_) + bytes_of(subsets_++) + list);
  team.rank_ = static_cast<int>(std::ranges::find(ranks, rank_) - ranks.begin());
  return team.rank_ < team.size() ? std::optional(team) : std::nullopt;
}

void Team::end() const { exchange({Call::Kind::end}, "", size()); }

// The first `senders` members send their bytes to all.
std::vector<std::string> Team::exchange(const Call& call, const std::string& bytes, int senders) const {
  const std::string tag = bytes_of(record(call));
  for (int member = 0; member < size() && rank_ < senders; ++member) {
    if (member != rank_) peers_->send(members_[member], tag + bytes);
  }
  std::vector<std::string> gathered;
  for (int member = 0; member < senders; ++member) {
    gathered.push_back(member == rank_ ? tag + bytes : peers_->receive(members_[member]));
    if (!gathered.back().starts_with(tag)) fail_on_wrong_tag();
    gathered.back().erase(0, tag.size());
  }
  return gathered;
}

void fail_on_wrong_tag() {
  fail_unless_explained("the ranks do not call the same collectives in the same order");
}

}  // namespace ringlet::comm
