// --model FILE.pt2: what the programs ask of a model that was exported from PyTorch.
#pragma once

#include <apps/classification/classifier_settings.hpp>
#include <apps/classification/saved_model.hpp>

namespace ringlet {

// Reads the model into `saved.exported`, and completes what is known of the weights.
void open_exported(const ClassifierSettings& settings, SavedModel& saved);

// Throws an InputError unless the model takes the card's pictures and has an output for each of its classes.
void require_exported_fit(const ModelCard& card, const ExportedModel& model);

}  // namespace ringlet
