// Decides from heartbeats whether a rank has frozen, and which.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <ringlet/comm/control/ledger.hpp>

namespace ringlet::comm {

struct Heartbeat {
  int64_t step = -1;  // none yet
  double waited = 0;  // the seconds that its present wait has lasted
  int64_t busy = 0;   // whether it is at work that may take long, such as a save
  Call last_call;
};

class Watchdog {
 public:
  // It watches the ranks that have a name.
  Watchdog(const std::vector<std::string>& names, double timeout);

  // Anything that arrives shows that the rank's process runs.
  void heard(int rank) { ranks_[rank].silence = 0; }
  void update(int rank, const Heartbeat& heartbeat) { ranks_[rank].heartbeat = heartbeat; }
  // For a rank that has left in good order.
  void forget(int rank) { ranks_[rank].name.clear(); }

  // Lets time pass, and describes a rank that has been silent for the timeout.
  std::optional<std::string> find_silent(double seconds);
  // Describes the ranks that have kept another waiting for the timeout. It needs every rank's heartbeats.
  std::optional<std::string> find_stuck() const;
  std::string describe_death(int rank) const;

 private:
  struct Rank {
    std::string name;
    Heartbeat heartbeat;
    double silence = 0;

    std::string last_step() const;
  };

  std::string describe_silence(const Rank& rank) const;

  std::vector<Rank> ranks_;
  double timeout_;
  double since_busy_ = 0;
};

}  // namespace ringlet::comm
