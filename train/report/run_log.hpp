// A run as its folder tells of it, in run.json and metrics.jsonl. The run may still be going on.
#pragma once

#include <map>
#include <string>

#include <ringlet/train/report/curve.hpp>
#include <ringlet/train/run_description.hpp>

namespace ringlet {

struct RunLog {
  using Curves = std::map<std::string, Curve>;  // none is empty

  std::string name;
  RunDescription description;
  Curves training;          // "loss" and "lr"
  Curves validation, test;  // "loss", and the mean of each of the program's sums, in its `Measure`'s unit
  std::map<std::string, double> done;  // the figures of that event, if the run has ended
  int64_t last_step = 0;
};

// How one of the logs' names is shown.
struct Measure {
  std::string title;
  double factor = 1;
};
Measure measure_of(const std::string& name);

// Throws an InputError if `folder` holds no run, or names the line that is damaged.
RunLog read_run_log(const std::string& folder);

}  // namespace ringlet
