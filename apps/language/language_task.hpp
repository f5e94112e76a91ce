// Next-token prediction, as a Task for the Trainer.
#pragma once

#include <optional>

#include <apps/language/corpus.hpp>
#include <ringlet/train/task.hpp>

namespace ringlet {

Tokens tokens_of(const PackedRows& rows);

// The model, its folder, the tokenizer, the corpus and the group must outlive the task.
class LanguageTask : public Task {
 public:
  LanguageTask(LanguageModel& model, const ModelFolder& folder, const Tokenizer& tokenizer,
               const Corpus& corpus, const ProcessGroup& group, const LanguageSettings& settings);

  Module& model() override { return model_; }
  TaskTraits traits() const override { return traits_; }
  void seek(int64_t epoch, int64_t position) override { sampler_.seek(epoch, position); }
  BatchPlace load_batch() override;
  Outcome forward() override;
  std::optional<Score> evaluate(const Interruption& stops) override;
  std::optional<Score> test(const Interruption& stops) override { return score(corpus_.test, stops); }
  std::string describe(const Score& score, HeldOut set) const override;
  std::vector<std::string> load_initial_weights(const std::string& path) override;
  void on_best(const std::string& run_folder) override;

 private:
  std::optional<Score> score(const RowSet& set, const Interruption& interrupted) const;
  // The sum over the rows' targets, divided by `count`.
  Tensor loss_of(const PackedRows& rows, int64_t count) const;
  // How the model goes on from the first few tokens of the held-out text.
  std::string write_sample() const;

  LanguageModel& model_;
  const ModelFolder& folder_;
  const Tokenizer& tokenizer_;
  const Corpus& corpus_;
  const ProcessGroup& group_;
  TaskTraits traits_;
  Sampler sampler_;
  SamplerOptions scoring_;
  PackedRows batch_;
  int64_t step_targets_ = 0;
  bool shows_samples_;
  std::string sample_;  // of the latest evaluation
};

}  // namespace ringlet
