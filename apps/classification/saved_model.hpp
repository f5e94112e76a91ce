// What is known of the weights that a run starts from: Ringlet's own say everything, and others something.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <apps/classification/model_card.hpp>
#include <ringlet/layers/exported/exported_model.hpp>

namespace ringlet {

struct SavedModel {
  TensorFile file;  // has no tensors in a resumed run, nor a path in a fresh one
  std::optional<ModelCard> card;
  std::string model;    // that fits; empty if none does
  int channels = 0;     // of the input; 0 if unknown
  int64_t outputs = 0;  // of the head; 0 without one

  // From the card, or from the files beside the weights.
  std::vector<std::string> classes;
  std::optional<Preprocessing> preprocessing;
  std::optional<double> crop_fraction;  // where the source gives `shorter_side` as a ratio
  std::string preprocessing_source;
  int64_t format_1_samples = 0;  // how many that run trained on, if its run.json tells

  std::shared_ptr<ExportedModel> exported;  // under --model FILE.pt2, with that file's weights
};

// `init` is a file, a folder, or a name in the Hugging Face cache. Weights that fit no model are taken for
// `model`'s.
SavedModel inspect_weights(const std::string& init, const std::string& model);
SavedModel inspect_checkpoint(const Metadata& metadata, const std::string& path);

// Reads timm's or Hugging Face's configuration, or the run.json of a run of format 1.
void read_files_beside(SavedModel& saved);

}  // namespace ringlet
