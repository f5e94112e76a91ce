// What a program gives the Trainer: a model, its batches, its loss and its evaluation.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <ringlet/data/image.hpp>
#include <ringlet/data/sampler.hpp>
#include <ringlet/io/tensor_file.hpp>
#include <ringlet/train/confusion.hpp>
#include <ringlet/train/optimizer.hpp>

namespace ringlet {

struct TrainSettings;

// Sums over samples or tokens.
struct Score {
  double loss_sum = 0;
  int64_t total = 0;
  std::map<std::string, double> sums;  // metrics.jsonl gets each under its name
  Confusion confusion;                 // of a classifier's evaluation, for the report

  Score& operator+=(const Score& other);
  // Adds one batch's sum, as a multiple of 2^-24. Doubles add those exactly up to 2^29, and so in any order.
  void add_loss(double batch_sum);
  double loss() const { return loss_sum / static_cast<double>(total); }
  double sum(const std::string& name) const { return sums.contains(name) ? sums.at(name) : 0; }
  double mean(const std::string& name) const { return sum(name) / static_cast<double>(total); }
};

// A named sum that is followed during training. It is shown and plotted as a mean.
struct Metric {
  std::string name;
  std::string label;      // on the console; without one it is not shown
  std::string epoch_tag;  // in TensorBoard, by epoch, where {} stands for "train" or "test"
  bool in_percent = false;
};

// Validation chooses the best weights, so it is scored throughout. A test set is scored once, at the end.
enum class HeldOut { validation, test };

// How the Trainer treats and reports a task.
struct TaskTraits {
  int64_t samples = 0;                 // in one epoch
  std::string fingerprint;             // of the training data: ranks and resumed runs must agree on it
  std::string validation_fingerprint;  // if it has changed on a resume, the best score starts afresh
  bool has_test_set = false;

  std::vector<Metric> metrics;   // at most 13
  std::string best_by;           // the best weights have most of this sum, or without one the least loss
  std::string loss_epoch_tag;    // as a Metric's
  std::string augmentation;      // for people to read
  double tokens_per_sample = 0;  // of a language task whose speed is shown in tokens

  // Every full batch lies at the same addresses and runs the same kernels, so a graph can replay its step.
  bool repeats = false;
  // False where an epoch's end is no event: evaluating and saving then wait for their steps, or the run's
  // end.
  bool saves_each_epoch = true;
  // The ranks confirm each batch to each other, so that they can save if `load_batch` throws on one of them.
  // Data that lies decoded in memory can do without that exchange.
  bool loading_can_fail = true;
  // Saved with the weights and the checkpoint. A resumed run finds it in `TrainSettings::earlier`.
  Metadata metadata;
  // Its evaluations fill in `Score::confusion`.
  bool has_confusion = false;
};

class Task {
 public:
  struct Outcome {
    Tensor loss;  // a mean over this rank's batch, or its sum over a `global_count`
    Tensor sums;  // over this rank's batch, one for each of the traits' metrics
  };
  // Once it says so, a score no longer matters and the evaluation should return soon.
  using Interruption = std::function<bool()>;

  virtual ~Task() = default;

  virtual Module& model() = 0;
  virtual TaskTraits traits() const = 0;

  // As the Sampler's `seek` and `next`. The batch stays in the task, for `forward`.
  virtual void seek(int64_t epoch, int64_t position) = 0;
  virtual BatchPlace load_batch() = 0;
  virtual Outcome forward() = 0;

  // Each scores this rank's share of a set; the Trainer sets evaluation mode and adds up the ranks.
  // They must issue no collective, since another rank may have returned early or thrown.
  virtual std::optional<Score> evaluate(const Interruption& /*interrupted*/) { return std::nullopt; }
  virtual std::optional<Score> test(const Interruption& /*interrupted*/) { return std::nullopt; }
  // A line for the console.
  virtual std::string describe(const Score& score, HeldOut set) const;

  // An optimizer of the task's own for these groups, or null for the one that --optimizer names.
  virtual std::unique_ptr<Optimizer> make_optimizer(const ParameterGroups& groups,
                                                    const TrainSettings& settings);
  // Loads --init, which is not called for a resumed run. Returns notices for the user.
  virtual std::vector<std::string> load_initial_weights(const std::string& path);
  // Runs on rank 0 after best.safetensors has been written into `folder`.
  virtual void on_best(const std::string& /*folder*/) {}

  // For a classifier's report, on rank 0. Classes without a name show their number.
  virtual std::vector<std::string> class_names() const { return {}; }
  virtual Image picture(HeldOut /*set*/, int64_t /*sample*/) const { return {}; }
};

// As in ", accuracy 90.90%".
std::string describe_metrics(const Score& score, const std::vector<Metric>& metrics);

}  // namespace ringlet
