// How the learning rate changes over a run.
#pragma once

#include <cstdint>

#include <ringlet/train/settings.hpp>

namespace ringlet {

// The rate for step `step_in_epoch` of `epoch`, both counted from 0.
double scheduled_lr(const TrainSettings& settings, int64_t epoch, int64_t step_in_epoch,
                    int64_t steps_per_epoch);

}  // namespace ringlet
