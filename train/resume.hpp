// Puts every rank where a checkpoint left off.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <ringlet/launch/world.hpp>
#include <ringlet/train/checkpoint.hpp>
#include <ringlet/train/settings.hpp>

namespace ringlet {

// All that a checkpoint records beside its tensors and its progress. The number of ranks is no part of it.
Metadata record_of(const TrainSettings& settings, const Flags& flags, const TaskTraits& traits, int ranks);

struct Resumption {
  Progress progress;
  std::optional<double> lr;  // the run's own, where it must replace the program's
  int first_format = kCheckpointFormat;
  bool has_average = false;
  std::vector<std::string> notices;  // the settings that have changed
};

// Collective. Only rank 0 needs the file at `path`, and only it gets the weights, which DataParallel passes
// on. Throws an InputError if `record` cannot continue the run.
Resumption resume(World& world, const std::string& path, const Metadata& record, const Flags& flags,
                  const RunTensors& run);

}  // namespace ringlet
