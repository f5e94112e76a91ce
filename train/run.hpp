// A run in progress: what the loop of trainer.cpp can make happen. Every rank makes the same calls.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include <ringlet/train/average.hpp>
#include <ringlet/train/evaluation.hpp>
#include <ringlet/train/report/step_clock.hpp>
#include <ringlet/train/report/step_profile.hpp>
#include <ringlet/train/run_output.hpp>
#include <ringlet/train/trainer.hpp>

namespace ringlet {

class Run {
 public:
  // Starts afresh, from --init, or from a checkpoint.
  Run(World& world, Task& task, const TrainSettings& settings, const Flags& flags);

  const Progress& progress() const { return progress_; }
  const TaskTraits& traits() const { return traits_; }
  const Schedule& schedule() const { return schedule_; }
  // After a signal on any rank, and after --save-minutes on rank 0's clock.
  bool stop_is_requested();
  bool save_is_requested() const { return save_is_requested_; }
  bool is_out_of_patience() const {
    return settings_.patience > 0 && progress_.evaluations_since_best >= settings_.patience;
  }

  // Queues it, and takes in the reports of the steps that the device has finished.
  void step();
  // Lets the device catch up, then does `work` outside the steps' time.
  void pause(const std::function<void()>& work);

  // These five are work for a pause.
  void report_epoch();
  void validate();
  void next_epoch();  // it needs no pause where the traits do not save each epoch
  void save_checkpoint();
  // The checkpoint, and then the weights, which a resumed run can write again from it.
  void save_all();

  [[noreturn]] void stop_on_signal();
  // Leaves the weights of model.safetensors in the model.
  TrainResult finish();

 private:
  using Clock = std::chrono::steady_clock;

  void on_main(const std::function<void()>& work);
  void say(const std::string& line);
  void make_optimizer();
  std::vector<std::string> find_starting_point();
  void require_step_size(int64_t step_end) const;
  void take_reports(bool waiting);

  void report_score(const Progress& scored, const Score& score, HeldOut set);
  int64_t step_of_best_weights();
  Evaluation evaluate_weights_of(int64_t step, HeldOut set);
  void score_test_set();
  void write_checkpoint();
  Tensor gather_state(const std::string& name);
  void postpone_save();
  void save_best();
  void save_before_stopping();
  [[noreturn]] void fail_as_diverged(const std::string& what, int64_t step);

  void write_report(const std::string& remark);
  void write_last_report();
  std::string score_best_weights_again();

  World& world_;
  Task& task_;
  TrainSettings settings_;
  const Flags& flags_;
  TaskTraits traits_;
  Schedule schedule_;
  std::optional<RunOutput> output_;  // on rank 0
  std::unique_ptr<Optimizer> optimizer_;
  bool has_own_optimizer_ = false;
  WeightAverage average_;
  std::optional<DataParallel> parallel_;
  std::optional<Stepper> stepper_;
  std::optional<StepProfile> profile_;
  StepClock clock_;
  Findings findings_;

  Metadata record_;
  Progress progress_;
  bool must_seek_ = true;
  bool stop_is_requested_ = false, save_is_requested_ = false;
  bool asks_before_steps_ = false;  // whether any rank has had a signal
  Clock::time_point next_save_, last_step_;
  int64_t first_step_ = 0;      // of this job
  int64_t saved_step_ = -1;     // of the last checkpoint
  int64_t exported_step_ = -1;  // of the last model.safetensors
};

}  // namespace ringlet
