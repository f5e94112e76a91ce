// Next-token prediction, as a Task for the Trainer.
#pragma once

#include <optional>

#include <apps/language/model_folder.hpp>
#include <ringlet/data/text/corpus.hpp>
#include <ringlet/train/task.hpp>

namespace ringlet {

Tokens tokens_of(const PackedRows& rows);

// The model and its folder must outlive the task.
class LanguageTask : public Task {
 public:
  LanguageTask(Gpt2& model, const ModelFolder& folder, Corpus corpus, const ProcessGroup& group,
               const SamplerOptions& sampling);

  Module& model() override { return model_; }
  TaskTraits traits() const override;
  void seek(int64_t epoch, int64_t position) override { sampler_.seek(epoch, position); }
  BatchPlace load_batch() override;
  Outcome forward() override;
  std::optional<Score> evaluate(const std::function<bool()>& interrupted) override;
  std::string describe(const Score& score, HeldOut set) const override;
  std::vector<std::string> load_initial_weights(const std::string& path) override;
  void on_best(const std::string& run_folder) override { folder_.save(model_, run_folder + "/best"); }

 private:
  // The sum over the rows' targets, divided by `count`.
  Tensor loss_of(const PackedRows& rows, int64_t count) const;

  Gpt2& model_;
  const ModelFolder& folder_;
  Corpus corpus_;
  Sampler sampler_, held_out_sampler_;
  PackedRows batch_;
  int64_t step_targets_ = 0;
};

}  // namespace ringlet
