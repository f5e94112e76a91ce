#include <ringlet/launch/cores.hpp>

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

namespace ringlet {
namespace {

// Version 2 writes "max" for no limit and version 1 writes -1; neither gives a positive number.
std::optional<double> limit_in(const std::string& folder, bool version2) {
  double quota = 0, period = 0;
  if (version2) {
    std::ifstream(folder + "/cpu.max") >> quota >> period;
  } else {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? std::optional(quota / period) : std::nullopt;
}

}  // namespace

std::optional<double> cpu_quota(const std::string& root) {
  std::optional<double> lowest;
  std::ifstream groups(root + "/proc/self/cgroup");
  // A line is "number:controllers:path", with no controllers in version 2.
  for (std::string line; std::getline(groups, line);) {
    const size_t first = line.find(':'), second = line.find(":/");
    if (second == std::string::npos) continue;
    const std::string controllers = line.substr(first + 1, second - first - 1);
    const bool version2 = controllers.empty();
    if (!version2 && fmt::format(",{},", controllers).find(",cpu,") == std::string::npos) continue;
    for (std::string group = line.substr(second + 1);; group.resize(group.rfind('/'))) {
      const auto limit =
          limit_in(fmt::format("{}/sys/fs/cgroup{}{}", root, version2 ? "" : "/cpu", group), version2);
      if (limit) lowest = std::min(*limit, lowest.value_or(*limit));
      if (group.empty()) break;
    }
  }
  return lowest;
}

Cores Cores::of_this_process() {
  Cores cores{.affinity = {}, .quota = cpu_quota()};
  if (sched_getaffinity(0, sizeof(cores.affinity), &cores.affinity) != 0) {
    const long online = std::min<long>(sysconf(_SC_NPROCESSORS_ONLN), CPU_SETSIZE);
    for (int core = 0; core < online; ++core) CPU_SET(core, &cores.affinity);
  }
  return cores;
}

double Cores::share(int on_same_cores, int on_host) const {
  const double cores = static_cast<double>(CPU_COUNT(&affinity)) / on_same_cores;
  return quota ? std::min(cores, *quota / on_host) : cores;
}

bool Cores::overlap(const Cores& other) const {
  cpu_set_t both;
  CPU_AND(&both, &affinity, &other.affinity);
  return CPU_COUNT(&both) > 0;
}

}  // namespace ringlet
