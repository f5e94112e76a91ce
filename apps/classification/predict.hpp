// --predict: classifies a picture, a folder of pictures or a pixel CSV, and prints a CSV table.
#pragma once

#include <apps/classification/classifier_settings.hpp>
#include <apps/classification/model_card.hpp>
#include <ringlet/launch/world.hpp>

namespace ringlet {

// Collective. Rank 0 does the work.
void predict(World& world, Pipeline pipeline, const ClassifierSettings& settings, const SavedModel& saved);

}  // namespace ringlet
