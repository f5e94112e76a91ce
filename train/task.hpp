// What a program gives the Trainer: a model, its batches, its loss and its evaluation.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <ringlet/data/sampler.hpp>
#include <ringlet/io/tensor_file.hpp>
#include <ringlet/layers/module.hpp>

namespace ringlet {

// Sums over samples or tokens.
struct Score {
  double loss_sum = 0;
  int64_t total = 0;
  int64_t correct = 0, correct_top5 = 0;

  Score& operator+=(const Score& other) {
    loss_sum += other.loss_sum;
    total += other.total;
    correct += other.correct;
    correct_top5 += other.correct_top5;
    return *this;
  }
  double loss() const { return loss_sum / static_cast<double>(total); }
  double accuracy() const { return static_cast<double>(correct) / static_cast<double>(total); }
  double accuracy_top5() const { return static_cast<double>(correct_top5) / static_cast<double>(total); }
};

// How the Trainer treats and reports a task.
struct TaskTraits {
  int64_t samples = 0;      // in one epoch
  std::string fingerprint;  // of the training data: ranks and resumed runs must agree on it
  // Scores count correct answers, and the best weights have most. Otherwise the best have the least loss.
  bool classifies = false;
  bool shows_top5 = false;
  // Every full batch lies at the same addresses and runs the same kernels, so a graph can replay its step.
  bool repeats = false;
  // False where an epoch is a single step: evaluating and saving then wait for the end of the run.
  bool saves_each_epoch = true;
  Metadata metadata;  // saved with the weights
};

class Task {
 public:
  struct Outcome {
    Tensor loss;  // as in PyTorch, or this rank's part of a sum over a `global_count`
    Tensor hits;  // from `count_hits`; optional
  };

  virtual ~Task() = default;

  virtual Module& model() = 0;
  virtual TaskTraits traits() const = 0;

  // As the Sampler's `seek` and `next`. The batch stays in the task, for `forward`.
  virtual void seek(int64_t epoch, int64_t position) = 0;
  virtual BatchPlace load_batch() = 0;
  virtual Outcome forward() = 0;

  // Scores this rank's share of the held-out data; the Trainer sets evaluation mode and adds up the ranks.
  // Once `interrupted` says so, the score no longer matters and this should return soon.
  // It must issue no collective, since another rank may have returned early or thrown.
  virtual std::optional<Score> evaluate(const std::function<bool()>& /*interrupted*/) { return std::nullopt; }

  // Loads --init, which is not called for a resumed run. Returns notices for the user.
  virtual std::vector<std::string> load_initial_weights(const std::string& path);
  // Runs on rank 0 after best.safetensors has been written into `folder`.
  virtual void on_best(const std::string& /*folder*/) {}
};

}  // namespace ringlet
