// What ops cost: their time on the device, for --profile, and their count of operations.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include <ringlet/core/stream.hpp>

namespace ringlet {

enum class Phase { data, forward, backward, update, communication };

// What a span worked on, where that is known. A span starts with those of the span around it.
struct Labels {
  std::string layer;
  int64_t bucket = -1, bytes = -1;
};

// While one lives, every Span is timed between two events.
class Profiler {
 public:
  struct Interval {
    const char* name;
    Phase phase;
    bool on_communication_stream;
    double start, seconds;  // since the profiler was made
    double own_seconds;     // less the intervals inside it
    int64_t operations_per_row;
    Labels labels;
  };

  Profiler();
  ~Profiler();
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;

  // Waits for the device, and returns the spans since the last call. None may be open.
  std::vector<Interval> collect();

 private:
  friend class Span;
  struct Pending {
    Interval interval;
    int parent;
    std::unique_ptr<Event> begin, end;
  };

  std::unique_ptr<Event> mark(bool on_communication_stream);

  std::unique_ptr<Event> origin_;
  double origin_seconds_ = 0;
  std::vector<Pending> pending_;
  std::vector<std::unique_ptr<Event>> spare_events_;
  int innermost_ = -1;
};

// The device work that is queued during its life. Without a profiler it costs one comparison.
class Span {
 public:
  explicit Span(const char* name, Phase phase = Phase::forward, bool on_communication_stream = false);
  ~Span();
  Span(const Span&) = delete;
  Span& operator=(const Span&) = delete;

  // A forward op's multiply-adds, ReLU elements and Linear biases, for one row of a batch.
  void count(int64_t operations_per_row) const;
  // Those of the innermost open span, or null if no profiler times it.
  static Labels* open_labels();

 private:
  int index_ = -1;
};

}  // namespace ringlet
