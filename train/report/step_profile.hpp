// --profile: where the steps' time goes, as a table and as a trace that Perfetto opens.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>

#include <ringlet/core/profile.hpp>
#include <ringlet/launch/world.hpp>
#include <ringlet/train/report/phase_clock.hpp>

namespace ringlet {

class StepProfile {
 public:
  // Collective, so that the ranks' clocks start together.
  explicit StepProfile(World& world);

  // Takes in the spans of the step that was just queued. It waits for the device.
  void add_step();
  // Forgets the spans since then, such as an evaluation's.
  void discard() { profiler_.collect(); }

  // This rank's time by phase and by op.
  std::string table() const;
  // The same for the report.
  PhaseSeconds phase_seconds() const;
  std::map<std::string, double> op_seconds() const;
  // Collective: rank 0 gets a trace with a process for each rank and a track for each stream.
  std::string trace();

 private:
  struct Total {
    double seconds = 0;
    int64_t calls = 0;
  };

  World& world_;
  Profiler profiler_;
  int64_t steps_ = 0;
  std::map<std::pair<Phase, std::string>, Total> totals_;
  std::string trace_events_;
};

}  // namespace ringlet
