#include <ringlet/train/schedule.hpp>

#include <algorithm>
#include <cmath>
#include <numbers>

#include <ringlet/core/error.hpp>

namespace ringlet {
namespace {

double half_cosine(double progress) { return 0.5 * (1 + std::cos(std::numbers::pi * progress)); }

}  // namespace

Schedule::Schedule(const TrainSettings& settings, int64_t samples, int ranks)
    : settings_(settings),
      global_batch_(settings.sampling().step_size(ranks)),
      steps_per_epoch_(settings.sampling().steps_per_epoch(samples, ranks)) {
  if (samples == 0) fail<InputError>("there is no training sample");
  if (steps_per_epoch_ == 0) {
    fail<InputError>("{} samples do not fill a step of {}, so --drop-last would leave none", samples,
                     global_batch_);
  }
}

int64_t Schedule::epochs() const { return (steps() + steps_per_epoch_ - 1) / steps_per_epoch_; }

int64_t Schedule::steps() const {
  return settings_.steps > 0 ? settings_.steps : settings_.epochs * steps_per_epoch_;
}

// A run of epochs keeps its place in the schedule when a resume changes the global batch.
int64_t Schedule::steps_done(const Progress& progress) const {
  if (settings_.steps > 0) return progress.step;
  const int64_t in_epoch = (progress.position + global_batch_ - 1) / global_batch_;
  return progress.epoch * steps_per_epoch_ + std::min(in_epoch, steps_per_epoch_);
}

double Schedule::lr(const Progress& progress) const {
  const std::string& name = settings_.schedule;
  const double high = settings_.lr, low = settings_.min_lr;
  if (name == "fixed") return high;

  const auto step = static_cast<double>(steps_done(progress)), all_steps = static_cast<double>(steps());
  if (name == "warmup-cosine") {
    // As get_cosine_schedule_with_warmup in transformers: with any warm-up, the first step has a rate of 0.
    const double warmup = std::floor(settings_.warmup * all_steps);
    if (step < warmup) return high * (step / warmup);
    return low + (high - low) * half_cosine((step - warmup) / std::max(all_steps - warmup, 1.0));
  }
  const auto epoch = static_cast<double>(progress.epoch);
  if (name == "exp") return std::max(low, high * std::pow(0.96, epoch));

  // These two span the run, so where that is no whole number of epochs they move with each step.
  const bool by_epoch = steps() % steps_per_epoch_ == 0;
  const double all = by_epoch ? static_cast<double>(epochs()) : all_steps;
  const double done = std::min(by_epoch ? epoch : step, all);
  if (name == "cos") return low + (high - low) * half_cosine(done / all);
  if (name == "step3") return std::max(low, high * std::pow(0.1, std::floor(3 * done / all)));
  fail<InputError>("there is no schedule named {}", name);
}

int64_t Schedule::steps_left(const Progress& progress) const {
  const int64_t left = steps() - steps_done(progress);
  return std::max<int64_t>(
      settings_.max_steps > 0 ? std::min(left, settings_.max_steps - progress.step) : left, 0);
}

bool Schedule::is_over(const Progress& progress) const {
  if (settings_.max_steps > 0 && progress.step >= settings_.max_steps) return true;
  return settings_.steps > 0 ? progress.step >= settings_.steps : progress.epoch >= settings_.epochs;
}

}  // namespace ringlet
