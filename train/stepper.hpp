// Runs training steps without waiting for the device, and reports on them a fixed number of steps late.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>

#include <ringlet/core/stream.hpp>
#include <ringlet/train/data_parallel.hpp>
#include <ringlet/train/optimizers.hpp>
#include <ringlet/train/task.hpp>

namespace ringlet {

// Every rank gets the same report at the same step, so all can act on it together.
struct StepReport {
  int64_t step = 0, epoch = 0;
  double lr = 0;
  BatchPlace place;
  float loss = 0;  // of the global batch
  int64_t correct = 0, correct_top5 = 0;
  bool stop_requested = false;  // by any rank
};

class Stepper {
 public:
  // With `use_graph`, full batches replay a CUDA graph of the whole step.
  Stepper(Task& task, DataParallel& parallel, Optimizer& optimizer, uint64_t seed, bool use_graph);

  // Queues one step on the task's next batches, and returns the place of the last.
  BatchPlace run(int64_t step, int64_t epoch, double lr);
  // The reports from the next step on will say so, on every rank.
  void request_stop();
  // Frees the graph's pool, a step's worth of memory, for other work. The next full step records anew.
  void drop_graph();

  // The oldest step's report, if it is due. With `waiting`, all are due.
  std::optional<StepReport> next_report(bool waiting);

 private:
  // The layout of the numbers that travel with the last bucket.
  struct Tally {
    float loss, correct, correct_top5, stop;
  };
  struct Slot {
    std::shared_ptr<void> tally;  // pinned
    std::unique_ptr<Event> arrived;
  };

  BatchPlace load_batch();
  BatchPlace compute(BatchPlace place);
  void forward_and_backward(const BatchPlace& place, bool first_batch);
  void queue_report(const StepReport& report);
  Slot& slot_of(int64_t step) { return slots_[static_cast<size_t>(step) % slots_.size()]; }

  Task& task_;
  DataParallel& parallel_;
  Optimizer& optimizer_;
  Tensor tally_, loss_, hits_, stop_;
  uint64_t seed_;
  bool use_graph_;
  bool warmed_up_ = false;
  std::unique_ptr<Graph> graph_;
  size_t lag_;
  std::vector<Slot> slots_;
  std::deque<StepReport> pending_;
};

}  // namespace ringlet
