// A step as an SVG: samples, graph, buckets and ring, from top to bottom.
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <string_view>

#include <ringlet/train/explain/explain.hpp>

namespace ringlet {
namespace {

constexpr int kMargin = 20, kLine = 18, kLetter = 8;
constexpr std::array kTints = {"#cfe3f7", "#fbe0c3", "#d5eed0", "#ecd5f0", "#f7d1d1", "#f3efc1"};

const char* tint(size_t number) { return kTints[number % kTints.size()]; }

std::string as_xml(std::string_view text) {
  std::string escaped;
  for (const char letter : text) {
    if (letter == '<' || letter == '>' || letter == '&') {
      escaped += fmt::format("&#{};", static_cast<int>(letter));
    } else {
      escaped += static_cast<unsigned char>(letter) < ' ' ? ' ' : letter;
    }
  }
  return escaped;
}

// It grows downward, and as far to the right as its content.
class Sheet {
 public:
  int y = kMargin;

  void text(int x, int top, const std::string& words, const char* style = "") {
    body_ += fmt::format("<text x=\"{}\" y=\"{}\" {}>{}</text>\n", x, top + 13, style, as_xml(words));
    width_ = std::max(width_, x + kLetter * static_cast<int>(words.size()));
  }
  void box(int x, int top, int width, int height, const char* fill) {
    body_ += fmt::format(R"(<rect x="{}" y="{}" width="{}" height="{}" rx="4" fill="{}" stroke="#667"/>)"
                         "\n",
                         x, top, width, height, fill);
    width_ = std::max(width_, x + width);
  }
  void arrow(const std::string& path) {
    body_ += fmt::format(R"svg(<path d="{}" fill="none" stroke="#445" marker-end="url(#tip)"/>)svg"
                         "\n",
                         path);
  }
  void line(const std::string& words, int indent = 0) {
    text(kMargin + indent, y, words);
    y += kLine;
  }
  void heading(const std::string& words) {
    y += kLine;
    text(kMargin, y, words, R"(font-weight="bold" font-size="15")");
    y += kLine + 10;
  }

  std::string svg() const {
    return fmt::format(
        R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" font-family="monospace" font-size="13">
<marker id="tip" markerWidth="7" markerHeight="6" refX="7" refY="3" orient="auto"><path d="M0 0L7 3L0 6z" fill="#445"/></marker>
<rect width="{0}" height="{1}" fill="white"/>
{2}</svg>
)",
        width_ + kMargin, y + kMargin, body_);
  }

 private:
  std::string body_;
  int width_ = 0;
};

size_t bucket_holding(const StepAccount& step, const std::string& parameter) {
  const std::vector<size_t> buckets = step.buckets();
  const auto holds = [&](size_t index) {
    return std::ranges::count(step.collectives[index].tensors, parameter) > 0;
  };
  return std::ranges::find_if(buckets, holds) - buckets.begin();
}

void draw_graph(Sheet& sheet, const StepAccount& step) {
  constexpr int kLeft = 80, kWidth = 330, kHeight = 22, kPitch = 36;
  sheet.heading("2. The graph on rank 0. A parameter has its bucket's colour.");
  const auto top_of = [&](size_t number) { return sheet.y + static_cast<int>(number) * kPitch; };
  for (size_t number = 0; number < step.graph.size(); ++number) {
    const Journal::Op& op = step.graph[number];
    const int top = top_of(number), middle = top + kHeight / 2;
    sheet.box(kLeft, top, kWidth, kHeight, "#f4f4f6");
    sheet.text(kLeft + 8, top + 2, op.name + " " + op.shape.str());
    for (const size_t input : op.inputs) {
      const int from = top_of(input) + kHeight / 2;
      sheet.arrow(input + 1 == number
                      ? fmt::format("M{} {}V{}", kLeft + 40, top_of(input) + kHeight, top)
                      : fmt::format("M{0} {1}C{2} {1} {2} {3} {0} {3}", kLeft, from, kMargin, middle));
    }
    int x = kLeft + kWidth + 24;
    if (!op.parameters.empty()) sheet.arrow(fmt::format("M{} {}H{}", x, middle, kLeft + kWidth));
    for (const std::string& parameter : op.parameters) {
      const size_t bucket = bucket_holding(step, parameter);
      const int width = kLetter * static_cast<int>(parameter.size()) + 12;
      sheet.box(x, top, width, kHeight, bucket < step.buckets().size() ? tint(bucket) : "white");
      sheet.text(x + 6, top + 2, parameter);
      x += width + 4;
    }
  }
  sheet.y = top_of(step.graph.size());
}

void draw_buckets(Sheet& sheet, const StepAccount& step) {
  constexpr int kLongestBar = 300;
  sheet.heading("3. Buckets, in the order in which they left");
  const std::vector<size_t> buckets = step.buckets();
  int64_t largest = 1;
  for (const size_t index : buckets) largest = std::max(largest, step.collectives[index].bytes);
  for (size_t number = 0; number < buckets.size(); ++number) {
    const Journal::Collective& bucket = step.collectives[buckets[number]];
    sheet.box(kMargin, sheet.y, static_cast<int>(2 + kLongestBar * bucket.bytes / largest), kLine,
              tint(number));
    sheet.line(describe_bucket(step, number), kLongestBar + 14);
    sheet.line(bucket.tensors.size() <= 2 ? fmt::format("{}", fmt::join(bucket.tensors, ", "))
                                          : fmt::format("{} tensors, from {} to {}", bucket.tensors.size(),
                                                        bucket.tensors.front(), bucket.tensors.back()),
               kLongestBar + 14);
    sheet.y += 6;
  }
}

// A column for each rank and a row for each leg. The last column is rank 0 again, which closes the ring.
void draw_ring(Sheet& sheet, const StepAccount& step, size_t number) {
  constexpr int kLeft = 190, kColumn = 230, kRow = 34, kNode = 64;
  const size_t ranks = step.ranks.size();
  const auto x_of = [](size_t rank) { return kLeft + static_cast<int>(rank) * kColumn; };
  sheet.line(fmt::format("bucket {}", number));
  for (size_t rank = 0; rank <= ranks; ++rank) {
    int top = sheet.y;
    for (const auto& [collective, leg, bytes, count] : step.ranks[rank % ranks].sends) {
      if (collective != step.buckets()[number]) continue;
      if (rank == 0) sheet.text(kMargin + 16, top + 8, describe_leg(leg));
      sheet.box(x_of(rank), top + 6, kNode, 22, rank < ranks ? tint(number) : "white");
      sheet.text(x_of(rank) + 6, top + 8, fmt::format("rank {}", rank % ranks));
      if (rank < ranks) {
        sheet.arrow(fmt::format("M{} {}H{}", x_of(rank) + kNode, top + 21, x_of(rank + 1)));
        sheet.text(x_of(rank) + kNode + 6, top + 2,
                   fmt::format("chunk {}: {} B", leg.chunk, with_commas(bytes)), R"(font-size="11")");
      }
      top += kRow;
    }
  }
  sheet.y += 2 * static_cast<int>(ranks - 1) * kRow + 8;
}

}  // namespace

std::string step_as_svg(const StepAccount& step) {
  Sheet sheet;
  sheet.heading("1. Samples");
  for (size_t rank = 0; rank < step.ranks.size(); ++rank) {
    sheet.line(fmt::format("rank {}: {}", rank, describe_samples(step.ranks[rank].samples)));
  }
  draw_graph(sheet, step);
  draw_buckets(sheet, step);
  sheet.heading("4. The ring");
  if (const auto reason = step.why_no_sends()) {
    sheet.line(*reason);
  } else {
    for (size_t number = 0; number < step.buckets().size(); ++number) draw_ring(sheet, step, number);
  }
  return sheet.svg();
}

}  // namespace ringlet
