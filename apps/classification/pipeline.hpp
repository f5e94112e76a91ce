// From the flags and the data to what the model is fed.
#pragma once

#include <apps/classification/classifier_settings.hpp>
#include <apps/classification/model_card.hpp>
#include <ringlet/data/dataset.hpp>
#include <ringlet/launch/world.hpp>

namespace ringlet {

// Collective. Downloads the data if asked to, and reads it. Nothing is held out yet.
DataSplits read_data(World& world, Pipeline pipeline, const ClassifierSettings& settings);

// The recipe's preprocessing for images of `data`'s kind.
Preprocessing choose_preprocessing(Pipeline pipeline, const DataSplits& data, std::optional<int> image_size,
                                   const SavedModel& saved);
// What was saved with the weights, at another size if one is given.
Preprocessing at_size(Preprocessing saved, std::optional<int> image_size);

// For photographs.
Augmentation choose_augmentation(const Preprocessing& preprocessing);

// For --eval: numbers `data`'s classes as the weights do.
void adopt_classes(DataSplits& data, const SavedModel& saved, const std::string& weights);

}  // namespace ringlet
