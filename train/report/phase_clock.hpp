// The host's time by the phases of a step. It reads the clock a few times a step, so every run can afford it.
#pragma once

#include <chrono>
#include <map>
#include <utility>

#include <ringlet/core/profile.hpp>

namespace ringlet {

using PhaseSeconds = std::map<Phase, double>;

class PhaseClock {
 public:
  void restart() { mark_ = Clock::now(); }
  // The time since the last call belongs to `phase`.
  void lap(Phase phase) {
    const Clock::time_point now = Clock::now();
    seconds_[phase] += std::chrono::duration<double>(now - std::exchange(mark_, now)).count();
  }

  const PhaseSeconds& seconds() const { return seconds_; }

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point mark_;
  PhaseSeconds seconds_;
};

}  // namespace ringlet
