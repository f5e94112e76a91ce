#include <ringlet/train/report/svg.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include <ringlet/core/printable.hpp>

namespace ringlet::charts {
namespace {

constexpr const char* kGridColour = "#dddddd";
constexpr int kTickDigits = 6;

// A chart has thousands of numbers, and fmt takes several times as long to round each.
std::string tenths(double value) {
  std::array<char, 320> digits;  // enough for any double
  return {digits.data(), std::to_chars(digits.begin(), digits.end(), value, std::chars_format::fixed, 1).ptr};
}

std::string listed(const std::vector<Point>& points) {
  std::string text;
  for (const auto& [x, y] : points) text += tenths(x) + ',' + tenths(y) + ' ';
  return text;
}

std::pair<double, double> positive_range(std::vector<double> values) {
  std::erase_if(values, [](double value) { return !(value > 0 && std::isfinite(value)); });
  if (values.empty()) return {1, 1};
  return {std::ranges::min(values), std::ranges::max(values)};
}

// 1, 2 or 5 times a power of ten, for at most six steps up to `high`.
double tick_step(double high) {
  const double decade = std::pow(10, std::floor(std::log10(high / 6)));
  for (const double factor : {1, 2, 5}) {
    if (6 * factor * decade >= high) return factor * decade;
  }
  return 10 * decade;
}

}  // namespace

Scale Scale::logarithmic(const std::vector<double>& values, double from, double to) {
  const auto [least, most] = positive_range(values);
  return {true, std::pow(10, std::ceil(std::log10(least)) - 1),
          std::pow(10, std::floor(std::log10(most)) + 1), from, to};
}

Scale Scale::for_bars(const std::vector<double>& values, double from, double to) {
  const auto [least, most] = positive_range(values);
  if (most >= 100 * least) return logarithmic(values, from, to);
  return spanning(0, most, from, to);
}

Scale Scale::spanning(double least, double most, double from, double to) {
  // The ticks' labels could not tell closer values apart.
  if (const double size = std::max(std::abs(least), std::abs(most)); most - least <= 1e-4 * size) {
    const double margin = size > 0 ? size / 10 : 1;
    least -= margin;
    most += margin;
  }
  const double step = tick_step(most - least);
  return {false, std::floor(least / step) * step, std::ceil(most / step) * step, from, to, step};
}

double Scale::operator()(double value) const {
  value = std::clamp(value, low, high);
  return from + (to - from) * (is_logarithmic ? std::log(value / low) / std::log(high / low)
                                              : (value - low) / (high - low));
}

std::vector<double> Scale::ticks() const {
  const auto steps = std::lround(is_logarithmic ? std::log10(high / low) : (high - low) / step);
  std::vector<double> values(steps + 1);
  for (int i = 0; i <= steps; ++i)
    values[i] = is_logarithmic ? low * std::pow(10, i) : (std::round(low / step) + i) * step;
  return values;
}

std::string short_number(double value, int digits) {
  constexpr std::array kPrefixes = {"", "k", "M", "G", "T"};
  size_t prefix = 0;
  for (; std::abs(value) >= 999.5 && prefix + 1 < kPrefixes.size(); ++prefix) value /= 1000;
  return fmt::format("{:.{}g}{}", value, digits, kPrefixes[prefix]);
}

std::string escaped(const std::string& content) {
  std::string text;
  for (const char letter : printable(content)) {
    if (letter == '<' || letter == '>' || letter == '&' || letter == '\'' || letter == '"') {
      text += fmt::format("&#{};", int{letter});
    } else {
      text += static_cast<unsigned char>(letter) < ' ' ? ' ' : letter;
    }
  }
  return text;
}

void Svg::text(Point at, const std::string& content, const std::string& style) {
  body_ += fmt::format("<text x='{:.1f}' y='{:.1f}' {}>{}</text>\n", at.x, at.y, style, escaped(content));
}

void Svg::line(const std::vector<Point>& points, const char* colour, double width) {
  body_ += fmt::format("<polyline points='{}' fill='none' stroke='{}' stroke-width='{}'/>\n", listed(points),
                       colour, width);
}

// The stroke keeps the thinnest peak in sight.
void Svg::area(const std::vector<Point>& outline, const char* colour) {
  body_ += fmt::format("<polygon points='{0}' fill='{1}' stroke='{1}' opacity='0.25'/>\n", listed(outline),
                       colour);
}

void Svg::bar(Point corner, double width, double height, const char* colour) {
  body_ += fmt::format("<rect x='{:.1f}' y='{:.1f}' width='{:.1f}' height='{:.1f}' fill='{}'/>\n", corner.x,
                       corner.y, width, height, colour);
}

void Svg::dot(Point at, const char* colour, bool filled, const std::string& tip) {
  body_ += fmt::format(
      "<circle cx='{:.1f}' cy='{:.1f}' r='3.5' fill='{}' stroke='{}'><title>{}</title></circle>\n", at.x,
      at.y, filled ? colour : "white", colour, escaped(tip));
}

void Svg::x_grid(const Scale& x, double top, double bottom) {
  for (const double tick : x.ticks()) {
    line({{x(tick), top}, {x(tick), bottom}}, kGridColour);
    text({x(tick), bottom + 14}, short_number(tick, kTickDigits), kCentred);
  }
}

void Svg::axes(const Scale& x, const std::string& x_name, const Scale& y, const std::string& y_name) {
  x_grid(x, y.to, y.from);
  for (const double tick : y.ticks()) {
    line({{x.from, y(tick)}, {x.to, y(tick)}}, kGridColour);
    text({x.from - 6, y(tick) + 4}, short_number(tick, kTickDigits), kRight);
  }
  text({(x.from + x.to) / 2, y.from + 32}, x_name, kCentred);
  text({x.from, y.to - 10}, y_name);
}

std::string Svg::document(double width, double height) const {
  return fmt::format(
      "<svg xmlns='http://www.w3.org/2000/svg' width='{0:.0f}' height='{1:.0f}' viewBox='0 0 {0:.0f} "
      "{1:.0f}' "
      "font-family='sans-serif' font-size='12'>\n<rect width='100%' height='100%' "
      "fill='white'/>\n{2}</svg>\n",
      width, height, body_);
}

}  // namespace ringlet::charts
