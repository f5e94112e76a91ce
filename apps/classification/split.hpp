// Decides which samples are trained on and which are scored.
#pragma once

#include <apps/classification/classifier_settings.hpp>
#include <apps/classification/saved_model.hpp>
#include <ringlet/launch/world.hpp>

namespace ringlet {

// Collective. Afterwards `validation` is what every evaluation scores, and `test`, if the data has both, what
// is scored at the end. Neither holds a sample that this run or the saved weights train on.
// The decisions go into `card`.
void split_data(World& world, DataSplits& data, const ClassifierSettings& settings, const SavedModel& saved,
                ModelCard& card);

}  // namespace ringlet
