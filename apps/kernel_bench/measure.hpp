// Timing: events around each run, after a warm-up, with the L2 cache flushed.
#pragma once

#include <apps/kernel_bench/rig.hpp>

namespace ringlet::bench {

struct Timing {
  double seconds = 0;  // the median
  double spread = 0;   // between the quartiles, as a share of the median
};

class Stopwatch {
 public:
  Stopwatch(Rig& rig, int repeats, bool flush);

  // A slow kernel gets fewer repeats: about a second's worth, and at least three.
  Timing time(const std::function<void()>& run);
  // The bytes a second that a large copy reads and writes: the memory's share of the roofline.
  double copy_bandwidth();

 private:
  std::vector<double> time_each(const std::function<void()>& run, int repeats);

  Backend& backend_;
  int repeats_;
  int64_t flush_count_;
  Scratch<> flush_;
};

}  // namespace ringlet::bench
