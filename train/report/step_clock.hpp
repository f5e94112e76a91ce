// Times the steps of a run, leaving out evaluating and saving.
#pragma once

#include <algorithm>
#include <chrono>
#include <vector>

#include <ringlet/train/report/reporter.hpp>

namespace ringlet {

class StepClock {
 public:
  // The time before this call does not count.
  void restart() { mark_ = Clock::now(); }

  // When the last step was queued, or the clock restarted. It spares reading the time again.
  std::chrono::steady_clock::time_point last_reading() const { return mark_; }

  void step_queued() {
    const double seconds = lap();
    if (recent_.size() < kMostRecent) recent_.emplace_back();
    recent_[steps_++ % kMostRecent] = static_cast<float>(seconds);
  }
  void add_samples(int64_t samples) { speed_.samples += samples; }
  // Counts the time since the last step, in which the device caught up.
  void caught_up() { lap(); }

  Speed speed() const {
    Speed speed = speed_;
    std::vector<float> times = recent_;
    const auto middle = times.begin() + std::ssize(times) / 2;
    std::ranges::nth_element(times, middle);
    if (!times.empty()) speed.median_step_seconds = *middle;
    return speed;
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr size_t kMostRecent = 4096;

  double lap() {
    const Clock::time_point now = Clock::now();
    const double seconds = std::chrono::duration<double>(now - mark_).count();
    mark_ = now;
    speed_.train_seconds += seconds;
    return seconds;
  }

  Clock::time_point mark_ = Clock::now();
  Speed speed_;
  size_t steps_ = 0;
  std::vector<float> recent_;
};

}  // namespace ringlet
