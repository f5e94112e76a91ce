// From the flags, the weights and the data to what the model is fed.
#pragma once

#include <apps/classification/classifier_settings.hpp>
#include <apps/classification/saved_model.hpp>
#include <ringlet/launch/world.hpp>

namespace ringlet {

// With the weights' own reading rules, unless they are fine-tuned.
ReadOptions read_options(const ClassifierSettings& settings, const SavedModel& saved);

// Collective. Downloads the data if asked to, and reads it. Nothing is held out yet.
DataSplits read_data(World& world, const ClassifierSettings& settings, const SavedModel& saved);

// What the recipes ask of a set's images.
struct Look {
  ImageSize size;  // a typical one, if they are mixed
  bool mixed_sizes = false;
  KnownSet known = KnownSet::other;
};

// The flags win over the weights, and those over the recipe.
Preprocessing choose_preprocessing(const Look& look, const ClassifierSettings& settings,
                                   const SavedModel& saved);
Augmentation choose_augmentation(const Look& look, const ImageSize& input, const ClassifierSettings& settings,
                                 const SavedModel& saved);

// Lines for the user.
std::string describe(const Preprocessing& preprocessing, const SavedModel& saved);
std::string describe(const Augmentation& augmentation, const ClassifierSettings& settings);

}  // namespace ringlet
