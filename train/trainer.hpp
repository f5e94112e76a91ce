// The training loop that every program shares.
#pragma once

#include <string>

#include <ringlet/launch/world.hpp>
#include <ringlet/train/settings.hpp>
#include <ringlet/train/task.hpp>

namespace ringlet {

struct TrainResult {
  int64_t steps = 0;
  double train_seconds = 0;
  std::string folder;  // where the run was written; only rank 0 knows it
};

// Trains, evaluates, logs and saves as `settings` say; with --eval it only evaluates. `flags` are recorded in
// run.json and compared between the ranks. Seed `default_random` before making the task's model.
TrainResult train(World& world, Task& task, const TrainSettings& settings, const Flags& flags);

}  // namespace ringlet
