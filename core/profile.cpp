#include <ringlet/core/profile.hpp>

#include <utility>

#include <ringlet/core/backend.hpp>

namespace ringlet {
namespace {

Profiler* profiler = nullptr;

}  // namespace

Profiler::Profiler() {
  origin_ = mark(false);
  profiler = this;
}

Profiler::~Profiler() { profiler = nullptr; }

std::vector<Profiler::Interval> Profiler::collect() {
  // A GPU reports times as floats, so they are measured from a recent origin.
  std::unique_ptr<Event> next_origin = mark(false);
  backend().compute_stream().synchronize();
  backend().communication_stream().synchronize();

  std::vector<Interval> intervals;
  for (auto& [interval, parent, begin, end] : pending_) {
    interval.start = origin_seconds_ + begin->seconds_since(*origin_);
    interval.own_seconds = interval.seconds = end->seconds_since(*begin);
    if (parent >= 0 && !interval.on_communication_stream) intervals[parent].own_seconds -= interval.seconds;
    intervals.push_back(interval);
    spare_events_.push_back(std::move(begin));
    spare_events_.push_back(std::move(end));
  }
  pending_.clear();
  origin_seconds_ += next_origin->seconds_since(*origin_);
  spare_events_.push_back(std::exchange(origin_, std::move(next_origin)));
  return intervals;
}

std::unique_ptr<Event> Profiler::mark(bool on_communication_stream) {
  if (spare_events_.empty()) spare_events_.push_back(backend().make_event());
  std::unique_ptr<Event> event = std::move(spare_events_.back());
  spare_events_.pop_back();
  event->record(on_communication_stream ? backend().communication_stream() : backend().compute_stream());
  return event;
}

Span::Span(const char* name, Phase phase, bool on_communication_stream) {
  if (profiler == nullptr) return;
  // A collective's time starts when its input is ready, not when it is queued.
  if (on_communication_stream) backend().communication_stream().wait_for(backend().compute_stream());
  index_ = static_cast<int>(profiler->pending_.size());
  const Labels* around = open_labels();
  profiler->pending_.push_back({.interval = {.name = name,
                                             .phase = phase,
                                             .on_communication_stream = on_communication_stream,
                                             .labels = around != nullptr ? *around : Labels()},
                                .parent = std::exchange(profiler->innermost_, index_),
                                .begin = profiler->mark(on_communication_stream)});
}

Span::~Span() {
  if (index_ < 0) return;
  Profiler::Pending& pending = profiler->pending_[index_];
  profiler->innermost_ = pending.parent;
  // The device's error, which is what makes this fail, is sticky: the next call reports it.
  try {
    pending.end = profiler->mark(pending.interval.on_communication_stream);
  } catch (const std::exception&) {
    profiler->pending_.resize(index_);
  }
}

Labels* Span::open_labels() {
  const bool is_open = profiler != nullptr && profiler->innermost_ >= 0;
  return is_open ? &profiler->pending_[profiler->innermost_].interval.labels : nullptr;
}

void Span::count(int64_t operations_per_row) const {
  if (index_ >= 0) profiler->pending_[index_].interval.operations_per_row = operations_per_row;
}

}  // namespace ringlet
