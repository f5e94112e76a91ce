// All of mnist_ddp and image_ddp but their recipes.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <ringlet/train/settings.hpp>

namespace ringlet {

enum class Pipeline {
  digits,       // pixels / 255; without --data, MNIST is searched for
  photographs,  // normalized and cropped at random; top-5 accuracy is shown
};

// The name of the recipe for all exported models.
inline constexpr const char* kAnyExported = "FILE.pt2";

// A model's defaults.
struct Recipe {
  std::string model;
  // Only the epochs, batch size, optimizer with its momentum and decay, schedule and `log_every` are used.
  TrainSettings settings;
  // Without one, or with another optimizer: 0.01 × ranks for sgd and 0.001 for the others.
  std::optional<double> lr;
  bool sync_bn = false;
};

struct ClassifierProgram {
  std::string description;
  Pipeline pipeline;
  std::vector<Recipe> recipes;  // the first is the default
  // For any model that starts from --init, unless the flags choose an optimizer or a rate.
  std::optional<Recipe> fine_tuning;
};

// Returns the exit status.
int run_classifier(int argc, char** argv, const ClassifierProgram& program);

}  // namespace ringlet
