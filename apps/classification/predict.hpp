// --predict: classifies images in any format, and prints a CSV table.
#pragma once

#include <apps/classification/classifier_settings.hpp>
#include <apps/classification/saved_model.hpp>
#include <ringlet/launch/world.hpp>

namespace ringlet {

// Collective. Rank 0 does the work.
void predict(World& world, const ClassifierSettings& settings, const SavedModel& saved);

}  // namespace ringlet
