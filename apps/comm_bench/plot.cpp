#include <apps/comm_bench/plot.hpp>

#include <algorithm>
#include <map>

#include <ringlet/train/report/svg.hpp>

namespace ringlet::bench {

using charts::Point;
using charts::Scale;
using charts::Svg;

std::string plot_collectives(const std::string& title, std::vector<CollectiveTime> times) {
  std::ranges::sort(times, {}, &CollectiveTime::bytes);
  std::vector<double> sizes, microseconds, bandwidths;
  for (const CollectiveTime& time : times) {
    sizes.push_back(time.bytes);
    microseconds.push_back(time.seconds * 1e6);
    bandwidths.push_back(time.bus_gb_per_second);
  }

  Svg svg;
  svg.text({10, 24}, title, Svg::kBold);
  std::map<std::string, const char*> colours;
  for (const CollectiveTime& time : times) {
    colours.emplace(time.collective, charts::kColours[colours.size() % charts::kColours.size()]);
  }
  const auto draw = [&](double left, const std::vector<double>& values, const char* name) {
    const Scale x = Scale::logarithmic(sizes, left, left + 390), y = Scale::logarithmic(values, 390, 90);
    svg.axes(x, "bytes", y, name);
    for (const auto& [collective, colour] : colours) {
      std::vector<Point> points;
      for (size_t i = 0; i < times.size(); ++i) {
        if (times[i].collective != collective) continue;
        points.push_back({x(sizes[i]), y(values[i])});
        svg.dot(points.back(), colour, true, collective + ": " + charts::short_number(values[i]));
      }
      svg.line(points, colour, 1.5);
    }
  };
  draw(60, microseconds, "time of a call, in µs");
  draw(540, bandwidths, "bus bandwidth, in GB/s");

  double left = 14;
  for (const auto& [collective, colour] : colours) {
    svg.dot({left, 44}, colour, true);
    svg.text({left + 10, 48}, collective);
    left += 130;
  }
  return svg.document(980, 440);
}

}  // namespace ringlet::bench
