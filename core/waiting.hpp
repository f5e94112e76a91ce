// Tells the watchdog since when this process has been blocked on something that another rank can hold up.
#pragma once

#include <chrono>
#include <optional>

namespace ringlet {

// Lives for the length of one blocking wait: for a peer, or for a stream that may hold a collective.
class Waiting {
 public:
  using Clock = std::chrono::steady_clock;

  Waiting();
  ~Waiting();
  Waiting(const Waiting&) = delete;
  Waiting& operator=(const Waiting&) = delete;

  // When the outermost wait in progress began. Any thread may ask.
  static std::optional<Clock::time_point> since();

 private:
  bool outermost_;
};

}  // namespace ringlet
