// Time and bus bandwidth by size, with a line for each collective.
#pragma once

#include <string>
#include <vector>

namespace ringlet::bench {

struct CollectiveTime {
  std::string collective;
  double bytes, seconds, bus_gb_per_second;
};

std::string plot_collectives(const std::string& title, std::vector<CollectiveTime> times);

}  // namespace ringlet::bench
