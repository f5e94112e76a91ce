// The little that the charts of reports and benchmarks need: shapes, text, and scales with their axes.
#pragma once

#include <array>
#include <string>
#include <vector>

namespace ringlet::charts {

// They stay apart under the common kinds of colour blindness.
inline constexpr std::array kColours = {"#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00"};
inline constexpr const char* kGrey = "#8c8c8c";

struct Point {
  double x, y;
};

// Maps values to the pixels from `from` to `to`.
class Scale {
 public:
  // Whole decades around the positive values.
  static Scale logarithmic(const std::vector<double>& values, double from, double to);
  // From 0, unless the values span two decades or more: then it is logarithmic.
  static Scale for_bars(const std::vector<double>& values, double from, double to);
  // Linear, between the round numbers around `least` and `most`, which may be equal or negative.
  static Scale spanning(double least, double most, double from, double to);

  // A value beyond an end lies on that end.
  double operator()(double value) const;
  std::vector<double> ticks() const;

  bool is_logarithmic;
  double low, high, from, to;
  double step = 0;  // between the ticks of a linear one
};

// Such as 0.01, 250 or 10M.
std::string short_number(double value, int digits = 3);
// Any bytes as text in an element or a quoted attribute, of SVG or of HTML.
std::string escaped(const std::string& content);

class Svg {
 public:
  static constexpr const char* kBold = "font-weight='bold'";
  static constexpr const char* kCentred = "text-anchor='middle'";
  static constexpr const char* kRight = "text-anchor='end'";

  void text(Point at, const std::string& content, const std::string& style = "");
  void line(const std::vector<Point>& points, const char* colour, double width = 1);
  // Fills a polygon with a tint of `colour`.
  void area(const std::vector<Point>& outline, const char* colour);
  void bar(Point corner, double width, double height, const char* colour);
  // `tip` shows under the mouse.
  void dot(Point at, const char* colour, bool filled, const std::string& tip = "");

  // Lines at the ticks, between two heights or two abscissas, with their values below or to the left.
  void x_grid(const Scale& x, double top, double bottom);
  void axes(const Scale& x, const std::string& x_name, const Scale& y, const std::string& y_name);

  std::string document(double width, double height) const;

 private:
  std::string body_;
};

}  // namespace ringlet::charts
