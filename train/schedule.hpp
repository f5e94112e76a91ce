// How long a run is, and how its learning rate changes.
#pragma once

#include <cstdint>

#include <ringlet/train/progress.hpp>
#include <ringlet/train/settings.hpp>

namespace ringlet {

class Schedule {
 public:
  // `settings` must outlive it.
  Schedule(const TrainSettings& settings, int64_t samples, int ranks);

  int64_t global_batch() const { return global_batch_; }
  int64_t steps_per_epoch() const { return steps_per_epoch_; }
  // The last may be cut short by --steps.
  int64_t epochs() const;
  int64_t steps() const;

  // The rate of the step that comes after `progress`.
  double lr(const Progress& progress) const;
  // Until the schedule's end, or until --max-steps.
  int64_t steps_left(const Progress& progress) const;
  bool is_over(const Progress& progress) const;

 private:
  int64_t steps_done(const Progress& progress) const;

  const TrainSettings& settings_;
  int64_t global_batch_, steps_per_epoch_;
};

}  // namespace ringlet
