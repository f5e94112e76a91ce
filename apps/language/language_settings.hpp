// The flags of gpt2_ddp, with the defaults of its recipe.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <apps/language/generate.hpp>
#include <apps/language/model_folder.hpp>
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
  bool from_scratch = false;
  FreshModel fresh;
  bool recomputes = false;

  std::vector<std::string> data, val_data, test_data;
  std::optional<std::string> column, completion_column;
  // What is left out here comes from TextRules.
  std::optional<int64_t> max_length, max_words, split_seed;
  std::optional<double> val_fraction;
  bool truncates = false;
  bool packs = false, refuses_packing = false;  // --pack, and --pack=false
  bool shows_data = false;

  std::optional<std::string> prompt;
  int64_t max_new_tokens = 50;
  Sampling sampling;

  void add_flags(Flags& flags);
  // Throws an InputError for flags that contradict each other, and sets the defaults that depend on others.
  void resolve(const Flags& flags);
  // A notice of the flags that were given, and that this kind of job has no use for.
  std::vector<std::string> notices(const Flags& flags) const;

  // Whether the job only prints, which takes one rank.
  bool only_prints() const { return shows_data || prompt.has_value(); }
  bool chooses_cutting() const { return max_length || max_words || truncates; }
};

}  // namespace ringlet
