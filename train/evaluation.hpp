// Scores a task's weights on its held-out data. All of these functions are collective.
#pragma once

#include <exception>
#include <optional>
#include <string>

#include <ringlet/launch/world.hpp>
#include <ringlet/train/settings.hpp>
#include <ringlet/train/task.hpp>

namespace ringlet {

struct Evaluation {
  // Each sample counts once, whichever rank held it. Empty without such data, and when it was cut short.
  std::optional<Score> score;
  bool interrupted = false;  // some rank has had a signal
  bool failed = false;       // the task has thrown on some rank
  std::exception_ptr own_error;
};

Evaluation evaluate(World& world, Task& task, HeldOut set);

// An error on one rank ends all of them at once, so it is held back until all have come here.
[[noreturn]] void end_with_error(World& world, const std::exception_ptr& own_error);

// Loads --init on every rank, and prints the task's notices.
void load_initial_weights(World& world, Task& task, const std::string& path);
// Gives every rank the weights of a file that this run saved. Only rank 0 needs the file. If it is damaged,
// every rank throws the same InputError.
void load_saved_weights(World& world, const Module& model, const std::string& path);

bool has_finite_weights(const Module& model);

// All of --eval. It leaves no files, unless it is given a folder for them.
void evaluate_only(World& world, Task& task, const TrainSettings& settings, const Flags& flags);

}  // namespace ringlet
