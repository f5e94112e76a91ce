// The settings that every training program shares, and their flags.
#pragma once

#include <cstdint>
#include <string>

#include <ringlet/data/sampler.hpp>
#include <ringlet/train/flags.hpp>
#include <ringlet/train/optimizers.hpp>

namespace ringlet {

// A program sets its recipe's defaults before `add_flags`. Defaults that depend on other flags or on the
// world are set after parsing, where `flags.given(...)` is false.
struct TrainSettings {
  int64_t epochs = 5;
  int64_t batch_size = 32;
  int grad_accum = 1;
  int64_t max_steps = 0;  // 0: no limit

  std::string optimizer = "sgd";
  double lr = 0.01;
  double momentum = 0;
  double weight_decay = 0;
  double clip = 0;  // 0: none

  // fixed; exp, cos or step3, which change each epoch; or warmup-cosine, which changes each step.
  // Programs that let users choose add their own flags for these two.
  std::string schedule = "fixed";
  double warmup = 0;  // the fraction of all steps

  int64_t seed = 0;
  bool shuffle = true;
  bool evaluates = true;
  int64_t log_every = 1;
  double bucket_mb = 25;
  bool graph = true;
  bool profile = false;

  std::string init;
  bool eval_only = false;
  std::string out;  // empty: a new folder under runs/
  int64_t save_every = 0;
  bool resume = false;
  std::string resume_from;  // a checkpoint outside `out` to continue, when `out` has none

  // All but --data and --model, which each program describes itself.
  void add_flags(Flags& flags);
  // Throws an InputError for flags that contradict each other.
  void check(const Flags& flags) const;

  std::unique_ptr<Optimizer> make_optimizer(const std::vector<Tensor>& parameters) const;
  SamplerOptions sampling() const { return {batch_size, grad_accum, shuffle, static_cast<uint64_t>(seed)}; }
};

}  // namespace ringlet
