#include <ringlet/comm/control/watchdog.hpp>

#include <fmt/core.h>

#include <algorithm>

namespace ringlet::comm {

Watchdog::Watchdog(const std::vector<std::string>& names, double timeout) : timeout_(timeout) {
  for (const std::string& name : names) ranks_.push_back({name});
}

std::optional<std::string> Watchdog::find_silent(double seconds) {
  since_busy_ += seconds;
  for (Rank& rank : ranks_) {
    if (rank.name.empty()) continue;
    if (rank.heartbeat.busy != 0 && rank.heartbeat.waited <= timeout_) since_busy_ = 0;
    if (rank.silence > timeout_) return describe_silence(rank);
    rank.silence += seconds;
  }
  return std::nullopt;
}

std::optional<std::string> Watchdog::find_stuck() const {
  const Rank& waiter =
      *std::ranges::max_element(ranks_, {}, [](const Rank& rank) { return rank.heartbeat.waited; });
  if (std::min(waiter.heartbeat.waited, since_busy_) <= timeout_) return std::nullopt;

  // A rank that stopped in the middle of a wait still seems to be waiting.
  const Rank& quietest = *std::ranges::max_element(ranks_, {}, &Rank::silence);
  if (quietest.silence > timeout_ / 2) return describe_silence(quietest);

  std::string culprits, waits;
  for (const Rank& rank : ranks_) {
    if (rank.heartbeat.waited == 0) {
      culprits += (culprits.empty() ? "" : " and ") + rank.name + rank.last_step();
    }
    waits += fmt::format("\n  {}{}: {}", rank.name, rank.last_step(), rank.heartbeat.last_call.str());
  }
  if (culprits.empty()) {
    return fmt::format("every rank is waiting, and one for over {} s (--timeout). Their last calls:{}",
                       timeout_, waits);
  }
  return fmt::format("{} froze: {} has waited in {} for over {} s (--timeout)", culprits, waiter.name,
                     waiter.heartbeat.last_call.str(), timeout_);
}

std::string Watchdog::describe_death(int rank) const {
  return fmt::format("{} died{}", ranks_[rank].name, ranks_[rank].last_step());
}

std::string Watchdog::describe_silence(const Rank& rank) const {
  return fmt::format("{} froze{}, or the network to it is down: no answer within {} s (--timeout)", rank.name,
                     rank.last_step(), timeout_);
}

// A heartbeat may be many steps old.
std::string Watchdog::Rank::last_step() const {
  return heartbeat.step < 0 ? "" : fmt::format(" at or after step {}", heartbeat.step);
}

}  // namespace ringlet::comm
