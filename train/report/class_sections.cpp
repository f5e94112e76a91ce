// Where a classifier errs. No table or picture here grows with the square of the classes.
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include <ringlet/core/error.hpp>
#include <ringlet/data/resize.hpp>
#include <ringlet/io/json_text.hpp>
#include <ringlet/train/report/html.hpp>
#include <ringlet/train/report/sections.hpp>

namespace ringlet {
namespace {

using Names = std::vector<std::string>;

constexpr size_t kMostInMatrix = 26;
constexpr int kOverviewSide = 250, kThumbnailSide = 126;

// One true class.
struct Row {
  int64_t samples = 0, right = 0;
  int32_t commonest_mistake = -1;
  int64_t times_mistaken = 0;  // for that class

  double accuracy() const { return static_cast<double>(right) / static_cast<double>(samples); }
};

std::vector<Row> rows_of(const Confusion& confusion) {
  std::vector<Row> rows(confusion.classes());
  for (const auto& [cell, count] : confusion.counts()) {
    Row& row = rows[cell.first];
    row.samples += count;
    if (cell.first == cell.second) {
      row.right = count;
    } else if (count > row.times_mistaken) {
      row.commonest_mistake = cell.second;
      row.times_mistaken = count;
    }
  }
  return rows;
}

// From white to blue for right guesses, and to orange for wrong ones. The root keeps rare mistakes in sight.
std::array<uint8_t, 3> shade(double share, bool is_right) {
  const std::array<double, 3> full =
      is_right ? std::array{86.0, 170.0, 225.0} : std::array{230.0, 100.0, 10.0};
  std::array<uint8_t, 3> colour{};
  for (size_t i = 0; i < colour.size(); ++i)
    colour[i] = static_cast<uint8_t>(255 - (255 - full[i]) * std::sqrt(share));
  return colour;
}

// All classes if they fit, and otherwise those of the fullest cells, wrong ones first.
std::set<int32_t> classes_in_matrix(const Confusion& confusion) {
  std::set<int32_t> chosen;
  if (static_cast<size_t>(confusion.classes()) <= kMostInMatrix) {
    for (int32_t each = 0; each < confusion.classes(); ++each) chosen.insert(each);
    return chosen;
  }
  std::multimap<std::pair<bool, int64_t>, Confusion::Cell> by_interest;
  for (const auto& [cell, count] : confusion.counts())
    by_interest.emplace(std::pair(cell.first == cell.second, -count), cell);
  for (const auto& [interest, cell] : by_interest) {
    if (chosen.size() + 2 > kMostInMatrix) break;
    chosen.insert({cell.first, cell.second});
  }
  return chosen;
}

std::string matrix_cell(int64_t count, const Row& row, bool is_right) {
  if (count == 0) return "<td></td>";
  const auto [red, green, blue] =
      shade(static_cast<double>(count) / static_cast<double>(row.samples), is_right);
  return fmt::format("<td style='background:#{:02x}{:02x}{:02x}'>{}</td>", red, green, blue, count);
}

std::string matrix(const Confusion& confusion, const std::vector<Row>& rows, const Names& names) {
  const std::set<int32_t> shown = classes_in_matrix(confusion);
  const bool is_whole = shown.size() == rows.size();
  std::string head, body;
  for (const int32_t truth : shown) {
    head += (names[truth].size() > 3 ? "<th class='turned'>" : "<th>") + html::label(names[truth]) + "</th>";
    body += "<tr><th>" + html::label(names[truth]) + "</th>";
    int64_t others = rows[truth].samples;
    for (const int32_t guess : shown) {
      const auto cell = confusion.counts().find({truth, guess});
      const int64_t count = cell == confusion.counts().end() ? 0 : cell->second;
      body += matrix_cell(count, rows[truth], truth == guess);
      others -= count;
    }
    body += (is_whole ? "" : matrix_cell(others, rows[truth], false)) + "</tr>\n";
  }
  std::string key = "A row is a true class, and a column is the model's guess.";
  if (!is_whole) {
    head += "<th class='turned'><i>" + html::label("any other") + "</i></th>";
    key += fmt::format(" These are the {} classes, of {}, between which most mistakes were made.",
                       shown.size(), html::with_commas(confusion.classes()));
  }
  return html::paragraph(key) +
         fmt::format(
             "<div class='scrolls'><table "
             "class='matrix'><thead><tr><th></th>{}</tr></thead><tbody>\n{}</tbody></table></div>\n",
             head, body);
}

// The whole of a matrix that is too large for numbers. A pixel stands for a square of cells.
std::string overview(const Confusion& confusion) {
  if (static_cast<size_t>(confusion.classes()) <= kMostInMatrix) return "";
  const int block = (confusion.classes() + kOverviewSide - 1) / kOverviewSide;
  const int side = (confusion.classes() + block - 1) / block;
  std::map<Confusion::Cell, double> blocks;
  std::vector<double> row_samples(side);
  for (const auto& [cell, count] : confusion.counts()) {
    blocks[{cell.first / block, cell.second / block}] += static_cast<double>(count);
    row_samples[cell.first / block] += static_cast<double>(count);
  }
  Image image({3, side, side});
  std::ranges::fill(image.pixels, 255);
  for (const auto& [cell, count] : blocks) {
    const auto [row, column] = cell;
    std::ranges::copy(shade(count / row_samples[row], row == column),
                      &image.pixels[3 * (row * side + column)]);
  }
  const std::string picture = html::picture(image, "The whole confusion matrix");
  if (picture.empty()) return "";
  const std::string grain = block > 1 ? fmt::format(", {0} by {0} to a square", block) : "";
  return html::paragraph("All classes in their order" + grain + ":") + "<div class='overview'>" + picture +
         "</div>\n";
}

std::string accuracy_by_class(const std::vector<Row>& rows, const Names& names) {
  std::multimap<double, size_t> worst_first;
  for (size_t truth = 0; truth < rows.size(); ++truth) {
    if (rows[truth].samples > 0) worst_first.emplace(rows[truth].accuracy(), truth);
  }
  std::string body;
  for (const auto& [accuracy, truth] : worst_first) {
    const Row& row = rows[truth];
    const bool errs = row.times_mistaken > 0;
    body += fmt::format(
        "<tr><th>{}</th><td class='number'>{} of {}</td><td class='number'>{:.1f}%</td>{}<td>{}</td><td "
        "class='number'>{}</td></tr>\n",
        html::label(names[truth]), row.right, row.samples, 100 * accuracy, html::bar_cell(accuracy),
        errs ? html::label(names[row.commonest_mistake]) : "",
        errs ? std::to_string(row.times_mistaken) : "");
  }
  return "<div class='scrolls long'><table class='classes'><thead><tr><th>Class</th><th "
         "class='number'>Right</th>"
         "<th class='number'>Accuracy</th><th></th><th>Most often taken for</th><th "
         "class='number'>Times</th></tr>"
         "</thead><tbody>\n" +
         body + "</tbody></table></div>\n";
}

// A picture whose file can no longer be read leaves only its caption.
Image thumbnail(const Task& task, HeldOut set, int64_t sample) {
  Image image;
  try {
    image = task.picture(set, sample);
  } catch (const InputError&) {
    return {};
  }
  const int longer = std::max(image.size.height, image.size.width);
  if (longer <= kThumbnailSide) return image;
  const auto shrunk = [&](int side) {
    const int length = std::max(side * kThumbnailSide / longer, 1);
    return Stretch{{0, side}, length, 0, length};
  };
  return resize(image, shrunk(image.size.height), shrunk(image.size.width), Interpolation::bilinear);
}

std::string surest_mistakes(const Task& task, HeldOut set, const Confusion& confusion, const Names& names) {
  std::string figures;
  for (const Confusion::Mistake& mistake : confusion.mistakes()) {
    figures += fmt::format("<figure>{}<figcaption><b>{}</b>taken at {:.1f}% for{}</figcaption></figure>\n",
                           html::picture(thumbnail(task, set, mistake.sample), names[mistake.truth]),
                           html::label(names[mistake.truth]), 100 * mistake.probability(),
                           html::label(names[mistake.guess]));
  }
  return figures.empty() ? html::paragraph("None.") : "<div class='mistakes'>\n" + figures + "</div>\n";
}

std::string as_json(const Confusion& confusion, const Names& names) {
  Names classes, cells, mistakes;
  for (const std::string& name : names) classes.push_back(json_string(name));
  for (const auto& [cell, count] : confusion.counts())
    cells.push_back(fmt::format("[{},{},{}]", cell.first, cell.second, count));
  for (const Confusion::Mistake& mistake : confusion.mistakes()) {
    mistakes.push_back(fmt::format("[{},{},{},{}]", mistake.truth, mistake.guess, mistake.sample,
                                   json_number(mistake.probability())));
  }
  return fmt::format(R"({{"classes":[{}],"cells":[{}],"mistakes":[{}]}})", fmt::join(classes, ","),
                     fmt::join(cells, ","), fmt::join(mistakes, ","));
}

std::string summary(const ScoredWeights& scored, const std::vector<Row>& rows) {
  int64_t right = 0, guessed = 0;
  for (const Row& row : rows) {
    right += row.right;
    guessed += row.samples;
  }
  const int64_t all = scored.score.total;
  return html::paragraph(fmt::format(
      "The weights{} get {} of {} right.{}", scored.step ? " of step " + html::with_commas(*scored.step) : "",
      html::with_commas(right), html::with_commas(all),
      guessed < all
          ? fmt::format(" For {} the output is not a number, and they are left out below.", all - guessed)
          : ""));
}

}  // namespace

std::string class_sections(const Task& task, const Findings& findings) {
  std::string sections;
  Names names;
  for (const auto& [set, scored] : findings.scored) {
    const Confusion& confusion = scored.score.confusion;
    if (confusion.classes() == 0) continue;
    if (names.empty()) names = task.class_names();
    while (std::ssize(names) < confusion.classes()) names.push_back(std::to_string(names.size()));

    const bool is_test = set == HeldOut::test;
    const std::vector<Row> rows = rows_of(confusion);
    sections += fmt::format("<section id='{}'><h2>The {} set by class</h2>\n", is_test ? "test" : "eval",
                            is_test ? "test" : "held-out");
    sections += summary(scored, rows);
    sections += "<h3>Confusion matrix</h3>\n" + matrix(confusion, rows, names) + overview(confusion);
    sections += "<h3>Accuracy by class, worst first</h3>\n" + accuracy_by_class(rows, names);
    sections += "<h3>The most confident mistakes</h3>\n" + surest_mistakes(task, set, confusion, names);
    sections += html::data(is_test ? "test-data" : "eval-data", as_json(confusion, names)) + "</section>\n";
  }
  return sections;
}

}  // namespace ringlet
