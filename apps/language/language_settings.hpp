// The flags of gpt2_ddp, with the defaults of its recipe.
#pragma once

#include <optional>
#include <string>

#include <apps/language/generate.hpp>
#include <ringlet/train/settings.hpp>

namespace ringlet {

struct LanguageSettings {
  TrainSettings training = {.epochs = 20,
                            .batch_size = 96,
                            .optimizer = "adamw",
                            .lr = 1e-4,
                            .weight_decay = 0.01,
                            .schedule = "warmup-cosine",
                            .warmup = 0.01,
                            .seed = 3407};

  std::string model;
  std::string unfreeze_from;      // a block's number, "all", or empty for the last quarter
  std::optional<double> dropout;  // by default the model's own

  std::string data, val_data;
  std::optional<std::string> column;
  std::optional<int64_t> max_length;
  int64_t max_words = 70;
  double val_fraction = 0.2;
  int64_t split_seed = 42;
  bool shows_data = false;

  std::optional<std::string> prompt;
  int64_t max_new_tokens = 50;
  Sampling sampling;

  void add_flags(Flags& flags);
  // Throws an InputError for flags that contradict each other, and sets the defaults that depend on others.
  void resolve(const Flags& flags);
  // Whether the job only prints, which takes one rank.
  bool only_prints() const { return shows_data || prompt.has_value(); }
};

}  // namespace ringlet
