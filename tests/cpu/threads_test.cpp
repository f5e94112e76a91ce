#include <doctest/doctest.h>

#include <atomic>
#include <chrono>
#include <thread>
#include <vector>

#include <ringlet/core/random.hpp>
#include <ringlet/cpu/context.hpp>

namespace ringlet::cpu {
namespace {

int wrong_rounds(uint64_t seed) {
  Random random({seed});
  int wrong = 0;
  for (int round = 0; round < 2000; ++round) {
    const auto parts = static_cast<int>(1 + random.below(5));
    // Now and then a pause is long enough for the waiting side to fall asleep.
    const int64_t slow_part = random.below(200);
    const auto pause = [] { std::this_thread::sleep_for(std::chrono::milliseconds(2)); };
    if (slow_part == parts) pause();
    std::vector<int> runs(parts);
    parallel_parts(parts, [&](int part) {
      if (part == slow_part) pause();
      ++runs[part];
    });
    wrong += runs == std::vector<int>(parts, 1) ? 0 : 1;
  }
  return wrong;
}

TEST_CASE("each part runs once and has ended on return, also with two callers") {
  int wrong_elsewhere = -1;
  std::thread other([&] { wrong_elsewhere = wrong_rounds(1); });
  CHECK(wrong_rounds(2) == 0);
  other.join();
  CHECK(wrong_elsewhere == 0);
}

TEST_CASE("a worker takes a part while the caller is busy") {
  std::atomic<bool> started = false;
  std::thread::id runners[2];
  parallel_parts(2, [&](int part) {
    runners[part] = std::this_thread::get_id();
    if (part == 1) started = true;
    while (!started) std::this_thread::yield();
  });
  CHECK(runners[0] == std::this_thread::get_id());
  CHECK(runners[1] != runners[0]);
}

}  // namespace
}  // namespace ringlet::cpu
