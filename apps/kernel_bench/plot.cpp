// A bar chart with one group for each case, scaled to the group's longest bar.
#include <fmt/core.h>

#include <algorithm>

#include <apps/kernel_bench/report.hpp>

namespace ringlet::bench {
namespace {

constexpr int kWidth = 860, kLine = 18, kBarsLeft = 190, kLongestBar = 440;

std::string text_at(int x, int y, const std::string& content, const char* style = "") {
  std::string escaped;
  for (const char letter : content) {
    if (letter == '<' || letter == '>' || letter == '&') {
      escaped += fmt::format("&#{};", int{letter});
    } else {
      escaped += static_cast<unsigned char>(letter) < ' ' ? ' ' : letter;
    }
  }
  return fmt::format("<text x='{}' y='{}' {}>{}</text>\n", x, y, style, escaped);
}

struct Bar {
  double length;
  std::string label;
};

Bar bar_of(const Result& result) {
  if (!result.verdict.problem.empty()) return {0, "wrong result"};
  if (result.counters) {
    return {static_cast<double>(result.bytes_moved()), fmt::format("{} bytes moved", result.bytes_moved())};
  }
  if (!result.speed) {
    return {result.verdict.error, fmt::format("{:.3f} of the allowed error", result.verdict.error)};
  }
  const Speed& speed = *result.speed;
  const std::string rate = speed.gflops > 0 ? fmt::format("{:.1f} GFLOP/s", speed.gflops)
                                            : fmt::format("{:.1f} GB/s", speed.gb_per_second);
  return {1 / speed.seconds, fmt::format("{}, {:.0f}% of roofline", rate, 100 * speed.roofline)};
}

const char* colour_of(const Result& result) {
  if (result.rung == Contender::kVendor) return "#8c8c8c";
  return result.chosen ? "#d9730d" : "#4c86b8";
}

}  // namespace

std::string as_svg(const Report& report) {
  constexpr const char* kBold = "font-weight='bold'";
  int y = kLine + 6;
  std::string body = text_at(10, y, report.description, kBold);
  body += text_at(10, y += kLine, "Orange: the rung that training uses. Grey: the vendor's library.");
  for (const CaseResults& of_case : report.cases) {
    body += text_at(10, y += 2 * kLine, of_case.title(), kBold);
    double longest = 1e-30;
    for (const Result& result : of_case.results) longest = std::max(longest, bar_of(result).length);
    for (const Result& result : of_case.results) {
      const Bar bar = bar_of(result);
      const auto width = static_cast<int>(kLongestBar * bar.length / longest);
      body += text_at(kBarsLeft - 8, y += kLine, result.rung + ", " + name_of(result.precision),
                      "text-anchor='end'");
      body += fmt::format("<rect x='{}' y='{}' width='{}' height='14' fill='{}'/>\n", kBarsLeft, y - 11,
                          width, colour_of(result));
      body += text_at(kBarsLeft + width + 6, y, bar.label);
    }
  }
  return fmt::format(
      "<svg xmlns='http://www.w3.org/2000/svg' width='{}' height='{}' font-family='sans-serif' "
      "font-size='12'>\n"
      "<rect width='100%' height='100%' fill='white'/>\n{}</svg>\n",
      kWidth, y + kLine, body);
}

}  // namespace ringlet::bench
