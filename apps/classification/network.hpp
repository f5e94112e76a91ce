// Checks that a model can be made, makes it, and loads the saved weights into it.
#pragma once

#include <apps/classification/classifier_settings.hpp>
#include <apps/classification/saved_model.hpp>
#include <ringlet/train/weights.hpp>

namespace ringlet {

// Before anything is allocated: throws an InputError if the card's model does not fit the saved weights, or
// if it or a batch of this rank's `samples` cannot fit into memory.
void require_fit(const ModelCard& card, const ClassifierSettings& settings, const SavedModel& saved,
                 int64_t samples);

// The exported model, or a fresh built-in one.
std::shared_ptr<Module> make_network(const ModelCard& card, const SavedModel& saved);
// The name of its last layer.
std::string head_of(const std::string& name, const SavedModel& saved);

// As `load_weights`, but an error also names the --model that fits.
std::vector<std::string> load_saved(Module& model, const std::string& name, const SavedModel& saved,
                                    const LoadOptions& options);

}  // namespace ringlet
