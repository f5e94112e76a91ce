// What a run decided. It is saved with the weights, so that they can be resumed, scored and used alike.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <ringlet/data/held_out.hpp>
#include <ringlet/io/tensor_file.hpp>
#include <ringlet/layers/models/image_models.hpp>

namespace ringlet {

// A model's name is that of a built-in one, or the path of an exported one.
inline bool is_exported(const std::string& model) { return model.ends_with(".pt2"); }

// How the validation set was cut from the training data.
struct SplitRule {
  bool by_position = false;        // as in format 1, and not by content
  std::optional<double> fraction;  // format 1 did not save it
};

// The samples that one run trained on.
struct TrainedSet {
  std::vector<ContentKey> keys;  // sorted
  bool complete = true;          // a large set lists only enough to be recognised
  double held_out = 0;           // no unlisted sample has a place below this

  bool operator==(const TrainedSet&) const = default;
};

struct ModelCard {
  std::string model;
  std::vector<std::string> classes;
  Preprocessing preprocessing;
  ReadingRules reading;
  std::vector<std::string> corrections;  // what the reading changed, in words

  std::string trained_on;  // the data's fingerprint
  SplitRule split;
  std::vector<TrainedSet> trained;  // by this run, and by those whose weights it started from
  Augmentation augmentation;

  bool is_format_1() const { return trained.empty(); }
  ImageModelShape shape() const;
  Metadata to_metadata() const;
};

// Weights from elsewhere have none. One of format 1 gets the rules of that time. `path` is for the errors.
std::optional<ModelCard> read_card(const Metadata& metadata, const std::string& path);

}  // namespace ringlet
