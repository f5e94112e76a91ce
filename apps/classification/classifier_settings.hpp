// The flags of mnist_ddp and image_ddp.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <apps/classification/program.hpp>
#include <ringlet/data/dataset.hpp>
#include <ringlet/data/mixing.hpp>

namespace ringlet {

// What is empty is left to the weights, the data or the recipe.
struct ClassifierSettings {
  Pipeline pipeline;
  TrainSettings train;
  std::string model;
  std::string classes;
  bool sync_bn = false;
  bool no_sync_bn = false;

  std::string data, dataset;
  bool download = false;
  std::string mirror;
  std::optional<double> held_out;
  int64_t cache_mb = ReadOptions().cache_bytes >> 20;
  bool skip_unreadable = false;
  std::optional<int> workers;

  std::optional<int> image_size;
  std::vector<double> mean, deviation;
  std::string interpolation;
  std::optional<double> crop_fraction;
  bool applies_exif = true;

  bool augments = true;
  bool flip = false;
  bool no_flip = false;
  Mixing mixing;
  double label_smoothing = 0;

  std::string predict;
  int top = 1;

  std::optional<int> n_gpu;
  std::string ckpt_path;

  ClassifierSettings(const ClassifierProgram& program, Flags& flags);

  // After parsing. Turns --ckpt-path into --init or a resume, and throws an InputError for contradictions.
  void check(const Flags& flags);
  // Sets whatever no flag has set.
  void follow(const Recipe& recipe, const Flags& flags, int ranks);

  bool trains() const { return !train.eval_only && predict.empty(); }
  bool resumes() const { return train.earlier.has_value(); }
  bool fine_tunes() const { return trains() && !resumes() && !train.init.empty(); }
};

}  // namespace ringlet
