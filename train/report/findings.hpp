// What a job knows for its report, beyond run.json and metrics.jsonl.
#pragma once

#include <map>
#include <optional>
#include <string>

#include <ringlet/train/report/phase_clock.hpp>
#include <ringlet/train/task.hpp>

namespace ringlet {

// Of all the steps that this job took, on rank 0.
struct StepTimes {
  int64_t steps = 0;
  double seconds = 0;
  PhaseSeconds phases;
  std::map<std::string, double> ops;  // with --profile, which also times the phases on the device
  bool is_on_host = true;             // whether the kernels run there
};

struct ScoredWeights {
  std::optional<int64_t> step;  // those of --eval have none
  Score score;
};

struct Findings {
  std::string remark;  // why this is not the whole report of a finished run
  StepTimes time;
  std::map<HeldOut, ScoredWeights> scored;
};

}  // namespace ringlet
