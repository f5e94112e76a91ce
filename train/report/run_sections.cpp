// The sections that come from the runs' logs. A report is a comparison of one run.
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <tuple>

#include <ringlet/core/printable.hpp>
#include <ringlet/train/report/html.hpp>
#include <ringlet/train/report/sections.hpp>

namespace ringlet {
namespace {

using html::escaped;
using Runs = std::vector<RunLog>;

// Beyond the palette, each hue is a golden angle from the last.
std::string colour_of(size_t run) {
  return run < charts::kColours.size() ? charts::kColours[run]
                                       : fmt::format("hsl({},55%,35%)", run * 137 % 360);
}

std::string marked_name(const Runs& runs, size_t run) {
  return fmt::format("<span class='swatch' style='background:{}'></span>{}", colour_of(run),
                     escaped(runs[run].name));
}

// A column for each run. The rows stand in the order in which they were first named.
class Columns {
 public:
  explicit Columns(const Runs& runs) : runs_(runs) {}

  void set(const std::string& name, size_t run, const std::string& text, bool stands_out = false) {
    auto row = std::ranges::find(rows_, name, &Row::name);
    if (row == rows_.end()) row = rows_.insert(row, {name, std::vector<Cell>(runs_.size())});
    row->cells[run] = {text, stands_out};
  }

  enum class Rows { all, differing, equal };
  std::string table(const char* id, Rows wanted = Rows::all) const {
    std::string head, body;
    for (size_t run = 0; run < runs_.size(); ++run) head += "<th>" + marked_name(runs_, run) + "</th>";
    for (const auto& [name, cells] : rows_) {
      const bool is_equal = std::ranges::count(cells, cells[0].text, &Cell::text) == std::ssize(cells);
      if (wanted == (is_equal ? Rows::differing : Rows::equal)) continue;
      body += "<tr><th>" + escaped(name) + "</th>";
      for (const auto& [text, stands_out] : cells) {
        body += "<td>" + (stands_out ? "<b>" + escaped(text) + "</b>" : escaped(text)) + "</td>";
      }
      body += "</tr>\n";
    }
    if (body.empty()) return html::paragraph("None.");
    return fmt::format(
        "<div class='scrolls long'><table class='columns' id='{}'>{}<tbody>\n{}</tbody></table></div>\n", id,
        runs_.size() > 1 ? "<thead><tr><th></th>" + head + "</tr></thead>" : "", body);
  }

 private:
  struct Cell {
    std::string text = "–";
    bool stands_out = false;
  };
  struct Row {
    std::string name;
    std::vector<Cell> cells;
  };

  const Runs& runs_;
  std::vector<Row> rows_;
};

std::string figure(double value) {
  return fmt::format(fmt::runtime(std::abs(value) < 1e4 ? "{:.4g}" : "{:.0f}"), value);
}

// --eval takes no step.
std::string at_its_step(const Curve::Reading& reading) {
  return figure(reading.value) +
         (reading.step > 0 ? " at step " + html::with_commas(std::llround(reading.step)) : "");
}

void add_scores(Columns& columns, const RunLog& log, size_t run) {
  for (const auto& [name, curve] : log.test)
    columns.set("Test " + measure_of(name).title, run, at_its_step(curve.last()));
  for (const auto& [name, curve] : log.validation) {
    const std::string row = "Held-out " + measure_of(name).title;
    columns.set(row, run, at_its_step(curve.last()));
    if (log.last_step == 0) continue;
    if (name == "loss") columns.set(row + ", lowest", run, at_its_step(curve.lowest()));
    if (name == "correct") columns.set(row + ", highest", run, at_its_step(curve.highest()));
  }
}

void add_training(Columns& columns, const RunLog& log, size_t run) {
  if (log.last_step == 0 && !log.done.empty()) return;
  columns.set("Steps", run, html::with_commas(log.last_step) + (log.done.empty() ? ", not finished" : ""));
  if (const auto loss = log.training.find("loss"); loss != log.training.end()) {
    columns.set("Training loss", run, at_its_step(loss->second.last()));
  }
  constexpr std::tuple<const char*, const char*, double> kSpeeds[] = {
      {"train_seconds", "Training time of the last job (s)", 1},
      {"median_step_seconds", "Median step (ms)", 1e3},
      {"samples_per_second", "Samples a second", 1},
      {"tokens_per_second", "Tokens a second", 1}};
  for (const auto& [name, title, factor] : kSpeeds) {
    if (log.done.contains(name) && log.done.at(name) > 0)
      columns.set(title, run, figure(factor * log.done.at(name)));
  }
}

// One for each name that any run has among these curves.
std::string charts_of(const Runs& runs, RunLog::Curves RunLog::* curves, const std::string& kind) {
  std::map<std::string, std::vector<ChartLine>> lines;
  for (size_t run = 0; run < runs.size(); ++run) {
    if (runs[run].last_step == 0) continue;
    for (const auto& [name, curve] : runs[run].*curves)
      lines[name].push_back({&curve, runs[run].name, colour_of(run)});
  }
  std::string charts;
  for (const auto& [name, of_name] : lines)
    charts +=
        draw_curves(name == "lr" ? "Learning rate" : kind + measure_of(name).title, of_name, name == "loss");
  return charts;
}

// The run.json of an early version may hold secrets.
std::string setting_text(const std::string& name, Flags::Words words) {
  for (std::string& word : words) word = name == "job_id" && !word.empty() ? "***" : without_password(word);
  return fmt::format("{}", fmt::join(words, ", "));
}

void add_settings(Columns& columns, const RunDescription& description, size_t run) {
  for (const auto& [name, words] : words_of(description.about)) {
    std::string title = name;
    std::ranges::replace(title, '_', ' ');
    columns.set(title, run, setting_text(name, words));
  }
  for (const auto& [name, words] : words_of(description.settings)) {
    std::string flag = "--" + name;
    std::ranges::replace(flag, '_', '-');
    const std::string text = setting_text(name, words);
    if (!text.empty()) columns.set(flag, run, text, description.given.contains(flag));
  }
}

}  // namespace

std::string results_section(const Runs& runs) {
  Columns columns(runs);
  for (const auto add : {add_scores, add_training}) {
    for (size_t run = 0; run < runs.size(); ++run) add(columns, runs[run], run);
  }
  return "<h2>Results</h2>\n" + columns.table("results");
}

std::string curves_section(const Runs& runs) {
  const std::string charts =
      charts_of(runs, &RunLog::training, "Training ") + charts_of(runs, &RunLog::validation, "Held-out ");
  if (charts.empty()) return "";
  std::string section = "<h2>Curves</h2>\n";
  if (runs.size() > 1) {
    section += "<ul class='legend'>";
    for (size_t run = 0; run < runs.size(); ++run) section += "<li>" + marked_name(runs, run) + "</li>";
    section += "</ul>\n";
  }
  return section + "<div class='charts'>\n" + charts + "</div>\n" +
         html::paragraph(
             "On a long curve the line is the mean of neighbouring steps, and the band their range.");
}

std::string settings_section(const Runs& runs) {
  Columns columns(runs);
  for (size_t run = 0; run < runs.size(); ++run) add_settings(columns, runs[run].description, run);
  const std::string key = html::paragraph("Bold values were given to the run, and a resume inherits them.");
  if (runs.size() == 1) return "<h2>Settings</h2>\n" + key + columns.table("settings");
  return "<h2>Settings that differ</h2>\n" + key + columns.table("settings", Columns::Rows::differing) +
         "<details><summary>Equal settings</summary>\n" +
         columns.table("equal-settings", Columns::Rows::equal) + "</details>\n";
}

}  // namespace ringlet
