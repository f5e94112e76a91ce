#include <ringlet/train/report/curve.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include <ringlet/train/report/svg.hpp>

namespace ringlet {
namespace {

using charts::Point;
using charts::Scale;

constexpr double kWidth = 540, kHeight = 290, kLeft = 62, kRight = 520, kTop = 30, kBottom = 250;
constexpr size_t kMostDots = 40;
// Those of float32, in which models compute.
constexpr double kLargest = std::numeric_limits<float>::max(), kSmallest = std::numeric_limits<float>::min();

Scale value_scale(const std::vector<ChartLine>& lines, bool may_be_logarithmic) {
  double least = kLargest, least_mean = kLargest, most = -kLargest;
  for (const ChartLine& line : lines) {
    least = std::min(least, line.curve->lowest().value);
    most = std::max(most, line.curve->highest().value);
    for (const Curve::Stretch& stretch : line.curve->stretches())
      least_mean = std::min(least_mean, stretch.mean().value);
  }
  if (may_be_logarithmic && least_mean > 0 && most > 30 * least_mean) {
    return Scale::logarithmic({least_mean, most}, kBottom, kTop);
  }
  return Scale::spanning(least, most, kBottom, kTop);
}

void draw_band(charts::Svg& svg, const ChartLine& line, const Scale& x, const Scale& y) {
  std::vector<Point> upper, lower;
  for (const Curve::Stretch& stretch : line.curve->stretches()) {
    upper.push_back({x(stretch.mean().step), y(stretch.most)});
    lower.push_back({x(stretch.mean().step), y(stretch.least)});
  }
  upper.insert(upper.end(), lower.rbegin(), lower.rend());
  svg.area(upper, line.colour.c_str());
}

void draw_means(charts::Svg& svg, const ChartLine& line, const Scale& x, const Scale& y) {
  const std::vector<Curve::Stretch>& stretches = line.curve->stretches();
  std::vector<Point> points;
  for (const Curve::Stretch& stretch : stretches) {
    const auto [step, value] = stretch.mean();
    points.push_back({x(step), y(value)});
    if (stretches.size() > kMostDots) continue;
    svg.dot(points.back(), line.colour.c_str(), true,
            fmt::format("{}: {:.5g} at step {:.0f}", line.name, value, step));
  }
  svg.line(points, line.colour.c_str(), 1.5);
}

}  // namespace

void Curve::Stretch::join(const Stretch& other) {
  *this = {count + other.count, step_sum + other.step_sum, value_sum + other.value_sum,
           std::min(least, other.least), std::max(most, other.most)};
}

void Curve::add(const Reading& reading) {
  if (!(std::abs(reading.value) <= kLargest)) return;
  last_ = {reading.step, std::abs(reading.value) < kSmallest ? 0 : reading.value};
  if (stretches_.empty() || last_.value < lowest_.value) lowest_ = last_;
  if (stretches_.empty() || last_.value > highest_.value) highest_ = last_;

  const Stretch alone{1, last_.step, last_.value, last_.value, last_.value};
  if (!stretches_.empty() && stretches_.back().count < width_) return stretches_.back().join(alone);
  if (stretches_.size() == kMostStretches) {
    for (size_t pair = 0; pair < kMostStretches / 2; ++pair) {
      stretches_[pair] = stretches_[2 * pair];
      stretches_[pair].join(stretches_[2 * pair + 1]);
    }
    stretches_.resize(kMostStretches / 2);
    width_ *= 2;
  }
  stretches_.push_back(alone);
}

std::string draw_curves(const std::string& title, const std::vector<ChartLine>& lines,
                        bool may_be_logarithmic) {
  double last_step = 4;  // a shorter axis would have ticks between the steps
  for (const ChartLine& line : lines) last_step = std::max(last_step, line.curve->last().step);
  const Scale x = Scale::spanning(0, last_step, kLeft, kRight), y = value_scale(lines, may_be_logarithmic);
  charts::Svg svg;
  svg.axes(x, "step", y, "");
  svg.text({kLeft, kTop - 12}, title, charts::Svg::kBold);
  for (const ChartLine& line : lines) {
    if (line.curve->readings_per_stretch() > 1) draw_band(svg, line, x, y);
  }
  for (const ChartLine& line : lines) draw_means(svg, line, x, y);
  return svg.document(kWidth, kHeight);
}

}  // namespace ringlet
