// What is saved with a classifier's weights, so that they can be used without the data.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <ringlet/data/transform.hpp>
#include <ringlet/io/tensor_file.hpp>
#include <ringlet/layers/models/image_models.hpp>

namespace ringlet {

struct ModelCard {
  std::string model;
  std::vector<std::string> classes;
  Preprocessing preprocessing;
  std::string trained_on;                // the data's fingerprint
  std::vector<std::string> corrections;  // that were made to the data

  ImageModelShape shape() const;
  Metadata to_metadata() const;
};

// What a file of weights tells of its model. One from elsewhere has no card, but its shapes say something.
struct SavedModel {
  std::optional<ModelCard> card;
  int channels = 0;  // of the input; 0 if unknown
  // The card's, or "0", "1", ... for each output of the head; empty if there is no head to be found.
  std::vector<std::string> classes;
};

SavedModel inspect_weights(const std::string& path);

}  // namespace ringlet
