#include <ringlet/train/report/step_profile.hpp>

#include <fmt/ranges.h>

#include <algorithm>
#include <vector>

#include <ringlet/io/json_text.hpp>

namespace ringlet {
namespace {

constexpr const char* kPhaseNames[] = {"data", "forward", "backward", "update", "communication"};
// The trace ends with the step that passes this size. The table covers all steps.
constexpr size_t kTraceBytesPerRank = size_t{8} << 20;

const char* name_of(Phase phase) { return kPhaseNames[static_cast<int>(phase)]; }

// For an initializer list, in which the barrier must come before the Profiler starts its clock.
World& after_barrier(World& world) {
  world.group().barrier();
  return world;
}

std::string as_json_members(const Labels& labels) {
  std::vector<std::string> members;
  if (!labels.layer.empty()) members.push_back("\"layer\":" + json_string(labels.layer));
  if (labels.bucket >= 0) members.push_back(fmt::format("\"bucket\":{}", labels.bucket));
  if (labels.bytes >= 0) members.push_back(fmt::format("\"bytes\":{}", labels.bytes));
  return fmt::format("{}", fmt::join(members, ","));
}

std::string track_names(int rank) {
  return fmt::format(R"({{"ph":"M","pid":{0},"name":"process_name","args":{{"name":"rank {1}"}}}},
{{"ph":"M","pid":{0},"tid":1,"name":"thread_name","args":{{"name":"compute stream"}}}},
{{"ph":"M","pid":{0},"tid":2,"name":"thread_name","args":{{"name":"communication stream"}}}})",
                     rank + 1, rank);
}

}  // namespace

StepProfile::StepProfile(World& world)
    : world_(after_barrier(world)), trace_events_(track_names(world.rank())) {}

void StepProfile::add_step() {
  ++steps_;
  const bool traced = trace_events_.size() < kTraceBytesPerRank;
  for (const Profiler::Interval& interval : profiler_.collect()) {
    Total& total = totals_[{interval.phase, interval.name}];
    total.seconds += interval.own_seconds;
    ++total.calls;
    if (!traced) continue;
    trace_events_ += fmt::format(
        ",\n"
        R"({{"ph":"X","pid":{},"tid":{},"name":{},"cat":"{}","ts":{:.3f},"dur":{:.3f},"args":{{{}}}}})",
        world_.rank() + 1, interval.on_communication_stream ? 2 : 1, json_string(interval.name),
        name_of(interval.phase), 1e6 * interval.start, 1e6 * interval.seconds,
        as_json_members(interval.labels));
  }
}

std::string StepProfile::table() const {
  double data = 0, compute = 0, communication = 0;
  for (const auto& [key, total] : totals_) {
    if (key.first == Phase::data) {
      data += total.seconds;
    } else if (key.first == Phase::communication) {
      communication += total.seconds;
    } else {
      compute += total.seconds;
    }
  }
  const auto steps = static_cast<double>(std::max<int64_t>(steps_, 1));
  const double all = std::max(data + compute + communication, 1e-12);
  const auto row = [&](const std::string& name, double seconds) {
    return fmt::format("\n  {:<36}{:>11.4f}{:>7.1f}%", name, 1e3 * seconds / steps, 100 * seconds / all);
  };

  std::string text =
      fmt::format("Profile of {} steps on rank {}{}\n  {:<36}{:>11}{:>8}{:>12}", steps_, world_.rank(),
                  world_.device() == Device::sim ? " (the simulator's times, not a GPU's)" : "", "",
                  "ms/step", "share", "calls/step");
  text += row("data", data) + row("compute", compute) + row("communication", communication) + "\n";
  std::vector<std::pair<std::pair<Phase, std::string>, Total>> ops(totals_.begin(), totals_.end());
  std::ranges::sort(ops, std::greater(), [](const auto& op) { return op.second.seconds; });
  for (const auto& [key, total] : ops) {
    text += row(fmt::format("{} ({})", key.second, name_of(key.first)), total.seconds);
    text += fmt::format("{:>12.1f}", static_cast<double>(total.calls) / steps);
  }
  return text;
}

PhaseSeconds StepProfile::phase_seconds() const {
  PhaseSeconds seconds;
  for (const auto& [key, total] : totals_) seconds[key.first] += total.seconds;
  return seconds;
}

std::map<std::string, double> StepProfile::op_seconds() const {
  std::map<std::string, double> seconds;
  for (const auto& [key, total] : totals_)
    seconds[fmt::format("{} ({})", key.second, name_of(key.first))] = total.seconds;
  return seconds;
}

std::string StepProfile::trace() {
  std::string events;
  for (const std::string& of_rank : world_.all_gather(trace_events_)) {
    events += (events.empty() ? "" : ",\n") + of_rank;
  }
  return "{\"traceEvents\":[\n" + events + "\n]}\n";
}

}  // namespace ringlet
