// The settings that every training program shares, and their flags.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <ringlet/data/loader.hpp>
#include <ringlet/io/tensor_file.hpp>
#include <ringlet/train/flags.hpp>
#include <ringlet/train/optimizers.hpp>

namespace ringlet {

// What the run that a job continues has stored.
struct EarlierRun {
  std::string checkpoint;  // only rank 0 need be able to read it
  Metadata metadata;       // the checkpoint's, with all of `TaskTraits::metadata`
  int first_format = 0;    // the checkpoint format under which the run began
};

// A program sets its recipe's defaults before `add_flags`. Defaults that depend on other flags or on the
// world are set after parsing, where `flags.chosen(...)` is false.
struct TrainSettings {
  int64_t epochs = 5;
  int64_t steps = 0;  // the run's length, in place of `epochs`
  int64_t batch_size = 32;
  int grad_accum = 1;
  int64_t global_batch = 0;  // if set, `batch_size` follows from it once the ranks have met
  bool drop_last = false;
  int64_t max_steps = 0;  // 0: no limit

  std::string optimizer = "sgd";
  double lr = 0.01;
  double momentum = 0;
  bool nesterov = false;
  std::vector<double> betas = {0.9, 0.999};
  double weight_decay = 0;
  bool decays_1d = true;
  double clip = 0;  // 0: none
  double ema = 0;   // the decay of the weights' average; 0: none
  // Globs of tensor names, and GLOB=FACTOR.
  std::vector<std::string> freeze, lr_scales;

  // fixed; exp, cos or step3, which change each epoch; or warmup-cosine, which changes each step.
  std::string schedule = "fixed";
  double warmup = 0;  // the fraction of all steps
  double min_lr = 0;

  int64_t seed = 0;
  bool shuffle = true;
  bool evaluates = true;
  int64_t eval_every = 0;  // 0: after each epoch
  int64_t patience = 0;    // 0: without end
  int64_t log_every = 1;
  double bucket_mb = 25;
  bool graph = true;
  bool profile = false;

  std::string init;
  bool eval_only = false;
  std::string out;  // empty: a new folder under runs/
  int64_t save_every = 0;
  double save_minutes = 5;
  bool resume = false;
  int shards = 0;  // the fixed parts of a step, which then take the place of the ranks; 0: none
  bool shards_optimizer = false;
  std::string resume_from;  // a checkpoint outside `out` to continue, when `out` has none
  // Set on every rank before `launch` runs its body, so that a program can read its data as that run did.
  std::optional<EarlierRun> earlier;

  // The sections "Training", "Optimizer" and "Files": all but --data and --model, which each program
  // describes itself.
  void add_flags(Flags& flags);
  // Throws an InputError for flags that contradict each other.
  void check(const Flags& flags) const;

  // What a default that follows the number of ranks should follow.
  int shards_or(int ranks) const { return shards > 0 ? shards : ranks; }
  SamplerOptions sampling() const;
  // The same, for a Loader.
  LoaderOptions loading() const;
  // The same, but if `model` has BatchNorm, an epoch's last step is never under half full.
  SamplerOptions sampling(const Module& model) const;

  // Applies --freeze. The Trainer does so too.
  void freeze_parameters(const Module& model) const;
  // All parameters, by --lr-scale and --no-decay-1d.
  ParameterGroups parameter_groups(const Module& model) const;
  std::unique_ptr<Optimizer> make_optimizer(const ParameterGroups& parameters) const;
};

}  // namespace ringlet
