#include <apps/kernel_bench/measure.hpp>

#include <algorithm>

namespace ringlet::bench {

// The flush reads four times the cache's size. Writing would leave dirty lines to slow the timed kernel.
Stopwatch::Stopwatch(Rig& rig, int repeats, bool flush)
    : backend_(rig.backend()),
      repeats_(repeats),
      flush_count_(flush ? rig.l2_bytes() : 0),
      flush_(backend_, flush_count_ + 1) {
  backend_.fill(flush_.data(), flush_count_, 1);
}

// All runs are queued before any is waited for. The host then stays ahead of a GPU, whose events measure the
// kernels alone and not the calls that launch them.
std::vector<double> Stopwatch::time_each(const std::function<void()>& run, int repeats) {
  std::vector<std::unique_ptr<Event>> events(2 * static_cast<size_t>(repeats));
  for (auto& event : events) event = backend_.make_event();
  for (size_t i = 0; i < events.size(); i += 2) {
    if (flush_count_ > 0) backend_.sum(flush_.data(), flush_count_, 1, flush_.data() + flush_count_);
    events[i]->record(backend_.compute_stream());
    run();
    events[i + 1]->record(backend_.compute_stream());
  }
  events.back()->synchronize();
  std::vector<double> seconds;
  for (size_t i = 0; i < events.size(); i += 2) seconds.push_back(events[i + 1]->seconds_since(*events[i]));
  std::ranges::sort(seconds);
  return seconds;
}

Timing Stopwatch::time(const std::function<void()>& run) {
  constexpr double kWarmUpSeconds = 0.05, kSeconds = 1, kShortest = 1e-9;
  const double once = std::max(time_each(run, 1)[0], kShortest);
  if (once < kWarmUpSeconds) time_each(run, static_cast<int>(std::min(kWarmUpSeconds / once, 10.0)));

  const int repeats = std::min(repeats_, static_cast<int>(std::max(kSeconds / once, 3.0)));
  const std::vector<double> seconds = time_each(run, repeats);
  const double median = std::max((seconds[(repeats - 1) / 2] + seconds[repeats / 2]) / 2, kShortest);
  return {median, (seconds[repeats - 1 - repeats / 4] - seconds[repeats / 4]) / median};
}

double Stopwatch::copy_bandwidth() {
  const size_t most = backend_.device() == Device::cpu ? 64 << 20 : 1 << 30;
  const auto count = static_cast<int64_t>(std::min(most, backend_.available_bytes() / 4) / sizeof(float));
  const Scratch<> from(backend_, count), to(backend_, count);
  backend_.fill(from.data(), count, 1);
  const size_t bytes = count * sizeof(float);
  return 2.0 * static_cast<double>(bytes) /
         time([&] { backend_.copy(to.data(), from.data(), bytes); }).seconds;
}

}  // namespace ringlet::bench
