// Cross-entropy on labelled images.
#pragma once

#include <apps/classification/classifier_settings.hpp>
#include <apps/classification/saved_model.hpp>
#include <ringlet/data/loader.hpp>
#include <ringlet/train/task.hpp>

namespace ringlet {

class ClassificationTask : public Task {
 public:
  // Makes the card's model. All sets must have the card's classes and preprocessing. `head_rows` is as in
  // LoadOptions. `settings` and `saved` must outlive the task.
  ClassificationTask(const ModelCard& card, const DataSplits& data, const ProcessGroup& group,
                     const ClassifierSettings& settings, const SavedModel& saved,
                     std::vector<int64_t> head_rows);

  Module& model() override { return *model_; }
  TaskTraits traits() const override { return traits_; }
  void seek(int64_t epoch, int64_t position) override { train_.seek(epoch, position); }
  BatchPlace load_batch() override;
  Outcome forward() override;
  std::optional<Score> evaluate(const Interruption& interrupted) override {
    return score(validation_, interrupted);
  }
  std::optional<Score> test(const Interruption& interrupted) override { return score(test_, interrupted); }
  std::string describe(const Score& score, HeldOut set) const override;
  std::vector<std::string> load_initial_weights(const std::string& path) override;
  std::vector<std::string> class_names() const override;
  Image picture(HeldOut set, int64_t sample) const override;

 private:
  struct ScoredSet {
    ScoredSet(const Dataset& set, const ProcessGroup& group, const ClassifierSettings& settings);

    int64_t size;
    Dataset data;
    Loader loader;
    Sampler sampler;  // it deals as the loader does, and so tells which samples a batch holds
  };

  std::optional<Score> score(ScoredSet& set, const Interruption& interrupted);

  const ClassifierSettings& settings_;
  const SavedModel& saved_;
  std::vector<int64_t> head_rows_;
  std::shared_ptr<Module> model_;
  TaskTraits traits_;
  Loader train_;
  ScoredSet validation_, test_;
  std::vector<std::string> classes_;
  std::string origin_;  // of the data
  const Batch* batch_ = nullptr;
};

}  // namespace ringlet
