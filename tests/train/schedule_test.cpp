#include <doctest/doctest.h>

#include <ringlet/train/schedule.hpp>

using namespace ringlet;

namespace {

double rate(const char* schedule, int64_t epoch, int64_t step = 0) {
  return scheduled_lr({.epochs = 6, .lr = 2, .schedule = schedule, .warmup = 0.1}, epoch, step, 10);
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
