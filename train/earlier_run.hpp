// Before a program reads its data: finds the run that the job continues, and inherits its flags.
#pragma once

#include <ringlet/launch/world.hpp>
#include <ringlet/train/settings.hpp>

namespace ringlet {

// The one in --out, else `resume_from`, which may be empty.
std::string checkpoint_to_resume(const TrainSettings& settings);

// Sets `settings.earlier`, if this process can see the run.
void recall_run(TrainSettings& settings, Flags& flags);
// Collective: what rank 0 has recalled holds for all.
void share_earlier_run(World& world, TrainSettings& settings, Flags& flags);

int64_t global_batch_of(const EarlierRun& run);

}  // namespace ringlet
