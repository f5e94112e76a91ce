#include <ringlet/core/waiting.hpp>

#include <atomic>

namespace ringlet {
namespace {

constexpr Waiting::Clock::time_point kNotWaiting{};
std::atomic<Waiting::Clock::time_point> wait_start{kNotWaiting};

}  // namespace

Waiting::Waiting() : outermost_(wait_start.load() == kNotWaiting) {
  if (outermost_) wait_start = Clock::now();
}

Waiting::~Waiting() {
  if (outermost_) wait_start = kNotWaiting;
}

std::optional<Waiting::Clock::time_point> Waiting::since() {
  const Clock::time_point start = wait_start;
  if (start == kNotWaiting) return std::nullopt;
  return start;
}

}  // namespace ringlet
