// Scores a task's weights on its held-out data. All three functions are collective.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include <ringlet/launch/world.hpp>
#include <ringlet/train/settings.hpp>
#include <ringlet/train/task.hpp>

namespace ringlet {

struct Evaluation {
  // Each sample counts once, whichever rank held it. Empty without held-out data, and when interrupted.
  std::optional<Score> score;
  bool interrupted = false;  // some rank has had a signal
};

// If the task throws on any rank, all ranks run `rescue` before that error ends the job.
Evaluation evaluate(World& world, Task& task, const std::function<void()>& rescue = {});

// Loads --init on every rank, and prints the task's notices.
void load_initial_weights(World& world, Task& task, const std::string& path);

// All of --eval. It leaves no files, unless it is given a folder for them.
void evaluate_only(World& world, Task& task, const TrainSettings& settings, const Flags& flags);

}  // namespace ringlet
