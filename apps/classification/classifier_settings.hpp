// The flags of mnist_ddp and image_ddp.
#pragma once

#include <optional>
#include <string>

#include <apps/classification/program.hpp>
#include <ringlet/data/dataset.hpp>

namespace ringlet {

struct ClassifierSettings {
  TrainSettings train;
  std::string model;
  bool sync_bn = false;
  bool no_sync_bn = false;

  std::string data, dataset;
  bool download = false;
  std::string mirror;
  double held_out = ReadOptions().held_out;
  std::optional<int> image_size;
  bool augments = true;
  int64_t cache_mb = ReadOptions().cache_bytes >> 20;
  bool skip_unreadable = false;
  std::optional<int> workers;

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
  // The file that the first weights come from, if any.
  const std::string& weights() const { return train.resume_from.empty() ? train.init : train.resume_from; }
};

}  // namespace ringlet
