// Tells the user how a run goes: on the console, in metrics.jsonl and in TensorBoard. Only rank 0 has one.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>

#include <ringlet/train/checkpoint.hpp>
#include <ringlet/train/report/append_file.hpp>
#include <ringlet/train/report/console.hpp>
#include <ringlet/train/report/tensorboard.hpp>
#include <ringlet/train/settings.hpp>
#include <ringlet/train/stepper.hpp>

namespace ringlet {

// Of the steps that this process ran, without evaluating and saving.
struct Speed {
  int64_t samples = 0;
  double train_seconds = 0;
  double median_step_seconds = 0;
};

// As in "Test set: Accuracy: 9090/10000 (90.90%)".
std::string describe_score(const Score& score, const TaskTraits& traits);

class Reporter {
 public:
  // Takes back whatever an earlier process logged after `start`.
  Reporter(const std::string& folder, const TrainSettings& settings, const TaskTraits& traits,
           const Progress& start);

  void say(const std::string& line) { console_.line(line); }
  void step(const StepReport& report, const Score& epoch_so_far);
  void epoch_trained(const Progress& progress);
  void evaluated(const Progress& progress, const Score& score);
  void done(int64_t step, const Speed& speed);
  // Puts the logs on the disk, and returns the length of metrics.jsonl.
  int64_t sync();

 private:
  using Clock = std::chrono::steady_clock;

  void show_progress(const StepReport& report, const Score& epoch_so_far, Clock::time_point now);
  std::string accuracies(const Score& score) const;
  void plot_epoch(const std::string& set, int64_t epoch, const Score& score);

  const TrainSettings& settings_;
  const TaskTraits& traits_;
  Console console_;
  std::string earlier_closing_line_;
  AppendFile metrics_;
  TensorBoard board_;
  Clock::time_point last_flush_ = Clock::now(), last_shown_ = last_flush_;
  int64_t last_shown_step_;
};

}  // namespace ringlet
