#include <ringlet/train/schedule.hpp>

#include <algorithm>
#include <cmath>
#include <numbers>

#include <ringlet/core/error.hpp>

namespace ringlet {
namespace {

double half_cosine(double progress) { return 0.5 * (1 + std::cos(std::numbers::pi * progress)); }

// As get_cosine_schedule_with_warmup in transformers: with any warm-up, the first step has a rate of 0.
double warmup_cosine(double step, double steps, double warmup_fraction) {
  const double warmup = std::floor(warmup_fraction * steps);
  return step < warmup ? step / warmup : half_cosine((step - warmup) / std::max(steps - warmup, 1.0));
}

}  // namespace

double scheduled_lr(const TrainSettings& settings, int64_t epoch, int64_t step_in_epoch,
                    int64_t steps_per_epoch) {
  const std::string& name = settings.schedule;
  const auto done = static_cast<double>(epoch);
  const auto epochs = static_cast<double>(settings.epochs);
  if (name == "fixed") return settings.lr;
  if (name == "exp") return settings.lr * std::pow(0.96, done);
  if (name == "cos") return settings.lr * half_cosine(done / epochs);
  if (name == "step3") return settings.lr * std::pow(0.1, std::floor(3 * done / epochs));
  if (name == "warmup-cosine") {
    const auto per_epoch = static_cast<double>(steps_per_epoch);
    return settings.lr * warmup_cosine(done * per_epoch + static_cast<double>(step_in_epoch),
                                       epochs * per_epoch, settings.warmup);
  }
  fail<InputError>("there is no schedule named {}", name);
}

}  // namespace ringlet
