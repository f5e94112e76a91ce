// How much of the processor this process may use.
#pragma once

#include <sched.h>

#include <optional>
#include <string>

namespace ringlet {

struct Cores {
  cpu_set_t affinity;
  std::optional<double> quota;  // of its control group, in cores

  static Cores of_this_process();
  // What each gets when `on_same_cores` ranks run on these cores and `on_host` ranks draw on the quota.
  double share(int on_same_cores, int on_host) const;
  bool overlap(const Cores& other) const;
};

// The lowest limit of the process's control group and those above it. `root` is for tests.
std::optional<double> cpu_quota(const std::string& root = "");

}  // namespace ringlet
