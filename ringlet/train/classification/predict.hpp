// --predict: classifies a picture, a folder of pictures or a pixel CSV, and prints a CSV table.
#pragma once

#include <ringlet/train/classification/classifier_settings.hpp>
#include <ringlet/train/classification/model_card.hpp>
#include <ringlet/train/world.hpp>

namespace ringlet {

// Collective. Rank 0 does the work.
void predict(World& world, Pipeline pipeline, const ClassifierSettings& settings, const SavedModel& saved);

}  // namespace ringlet
