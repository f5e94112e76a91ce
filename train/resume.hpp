// Puts every rank where a checkpoint left off.
#pragma once

#include <string>
#include <vector>

#include <ringlet/launch/world.hpp>
#include <ringlet/train/checkpoint.hpp>
#include <ringlet/train/settings.hpp>

namespace ringlet {

// What shapes the course of a run, as a checkpoint records it. The number of ranks is no part of it.
Metadata course_settings(const TrainSettings& settings, const Flags& flags, const TaskTraits& traits,
                         int ranks);

struct Resumption {
  Progress progress;
  double lr = 0;                     // the run's base rate
  std::vector<std::string> notices;  // on rank 0: the settings that have changed
};

// Collective. Only rank 0 needs the file at `path`, and only it gets the weights, which DataParallel passes
// on. Throws an InputError if `settings` cannot continue the run.
Resumption resume(World& world, const std::string& path, const Metadata& settings, bool lr_given,
                  const Module& model, Optimizer& optimizer);

}  // namespace ringlet
