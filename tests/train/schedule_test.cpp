#include <doctest/doctest.h>

#include <ringlet/train/schedule.hpp>

using namespace ringlet;

namespace {

double rate(const char* schedule, int64_t epoch, int64_t step = 0) {
  const TrainSettings settings{.epochs = 6, .batch_size = 4, .lr = 2, .schedule = schedule, .warmup = 0.1};
  return Schedule(settings, 39, 1).lr({.epoch = epoch, .position = 4 * step});
}

double rate_of_16_steps(const char* schedule, int64_t step) {
  const TrainSettings settings{
      .steps = 16, .batch_size = 4, .lr = 2, .schedule = schedule, .warmup = 0.25, .min_lr = 0.5};
  return Schedule(settings, 39, 1).lr({.step = step, .epoch = step / 10, .position = 4 * (step % 10)});
}

}  // namespace

TEST_CASE("the schedules follow their formulas") {
  using doctest::Approx;
  CHECK(rate("fixed", 5, 9) == 2);
  CHECK(rate("exp", 2, 7) == Approx(2 * 0.96 * 0.96));
  CHECK(rate("cos", 2) == Approx(1.5));
  CHECK(rate("step3", 1) == 2);
  CHECK(rate("step3", 2) == Approx(0.2));
  CHECK(rate("step3", 4) == Approx(0.02));
  CHECK(rate("warmup-cosine", 0, 0) == 0);
  CHECK(rate("warmup-cosine", 0, 3) == Approx(1));
  CHECK(rate("warmup-cosine", 0, 6) == 2);
  CHECK(rate("warmup-cosine", 3, 3) == Approx(1));
}

TEST_CASE("a schedule spans --steps, and falls to --min-lr") {
  using doctest::Approx;
  CHECK(rate_of_16_steps("warmup-cosine", 1) == Approx(0.5));
  CHECK(rate_of_16_steps("warmup-cosine", 10) == Approx(1.25));
  CHECK(rate_of_16_steps("warmup-cosine", 16) == Approx(0.5));
  CHECK(rate_of_16_steps("cos", 8) == Approx(1.25));
  CHECK(rate_of_16_steps("step3", 5) == 2);
  CHECK(rate_of_16_steps("step3", 6) == 0.5);
}

TEST_CASE("the second of two even last steps is the epoch's last") {
  const TrainSettings settings{.epochs = 1, .batch_size = 8};
  CHECK(Schedule(settings, 17, 1).steps_left({.step = 2, .position = 13}) == 1);
}
