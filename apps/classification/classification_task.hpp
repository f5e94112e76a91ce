// Cross-entropy on labelled images.
#pragma once

#include <apps/classification/model_card.hpp>
#include <ringlet/data/loader.hpp>
#include <ringlet/train/task.hpp>

namespace ringlet {

class ClassificationTask : public Task {
 public:
  struct Options {
    LoaderOptions loader;
    bool shows_top5 = false;
    bool may_replace_head = false;
  };

  // Makes the card's model. Both sets must have the card's classes and preprocessing.
  ClassificationTask(const ModelCard& card, Dataset train, Dataset test, const ProcessGroup& group,
                     const Options& options);

  Module& model() override { return *model_.module; }
  TaskTraits traits() const override { return traits_; }
  void seek(int64_t epoch, int64_t position) override { train_.seek(epoch, position); }
  BatchPlace load_batch() override;
  Outcome forward() override;
  std::optional<Score> evaluate(const std::function<bool()>& interrupted) override;
  std::string describe(const Score& score, HeldOut set) const override;
  std::vector<std::string> load_initial_weights(const std::string& path) override;

 private:
  Options options_;
  ImageModel model_;
  TaskTraits traits_;
  int64_t test_size_;
  Loader train_, test_;
  const Batch* batch_ = nullptr;
};

}  // namespace ringlet
