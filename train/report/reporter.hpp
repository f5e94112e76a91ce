// Tells the user how a run goes: on the console, in metrics.jsonl and in TensorBoard. Only rank 0 has one.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <ringlet/train/report/append_file.hpp>
#include <ringlet/train/report/console.hpp>
#include <ringlet/train/report/tensorboard.hpp>
#include <ringlet/train/schedule.hpp>
#include <ringlet/train/stepper.hpp>

namespace ringlet {

// Of the steps that this process ran, without evaluating and saving.
struct Speed {
  int64_t samples = 0;
  double train_seconds = 0;
  double median_step_seconds = 0;
};

class Reporter {
 public:
  // Takes back whatever an earlier process logged after `start`.
  Reporter(const std::string& folder, const TrainSettings& settings, const TaskTraits& traits,
           const Progress& start);
  ~Reporter() { write_steps(); }
  Reporter(const Reporter&) = delete;
  Reporter& operator=(const Reporter&) = delete;

  void say(const std::string& line) { console_.line(line); }
  void recipe(const Schedule& schedule, bool has_own_optimizer);
  // `progress` may be a few steps ahead of `report`.
  void step(const StepReport& report, const Progress& progress, const Schedule& schedule);
  void epoch_trained(const Progress& progress, const Schedule& schedule);
  void evaluated(const Progress& progress, const Score& score, HeldOut set);
  void epoch_ended(const Progress& progress);
  void done(int64_t step, const Speed& speed);

  // Puts the logs on the disk, and notes their lengths in `progress`.
  void sync(Progress& progress);
  // Goes on in copies of the logs.
  void move_to(const std::string& folder);

 private:
  using Clock = std::chrono::steady_clock;

  void write_steps();
  void show_progress(const StepReport& report, const Progress& progress, const Schedule& schedule,
                     Clock::time_point now);
  void plot_epoch(const std::string& set, int64_t epoch, const Score& score);

  const TrainSettings& settings_;
  const TaskTraits& traits_;
  Console console_;
  std::string earlier_closing_line_;
  AppendFile metrics_;
  TensorBoard board_;

  struct LoggedStep {
    int64_t step, epoch;
    double loss, lr;
  };
  std::vector<LoggedStep> unwritten_;

  struct Evaluated {
    int64_t step, epoch;
    Score score;
  };
  std::optional<Evaluated> unplotted_;  // an epoch gets one point, so an evaluation within it has to wait

  Clock::time_point start_ = Clock::now(), last_flush_ = start_, last_shown_ = start_;
  int64_t first_step_, last_shown_step_;
};

}  // namespace ringlet
