// Where a step's time went.
#include <fmt/core.h>

#include <algorithm>

#include <ringlet/train/report/html.hpp>
#include <ringlet/train/report/sections.hpp>

namespace ringlet {
namespace {

using Parts = std::vector<std::pair<std::string, double>>;  // with their seconds

// In the order of Phase.
constexpr const char* kPhaseTitles[] = {"Loading the batch", "Forward pass", "Backward pass", "Update",
                                        "Exchanging with the other ranks"};

double sum_of(const Parts& parts) {
  double seconds = 0;
  for (const auto& part : parts) seconds += part.second;
  return seconds;
}

std::string table_of(const char* id, const Parts& parts, int64_t steps) {
  const double all = std::max(sum_of(parts), 1e-12);
  std::string rows;
  for (const auto& [name, seconds] : parts) {
    rows +=
        fmt::format("<tr><th>{}</th><td class='number'>{:.4f}</td><td class='number'>{:.1f}%</td>{}</tr>\n",
                    html::label(name), 1e3 * seconds / static_cast<double>(steps), 100 * seconds / all,
                    html::bar_cell(seconds / all));
  }
  return fmt::format(
      "<div class='scrolls long'><table id='{}'><thead><tr><th></th><th class='number'>ms a step</th>"
      "<th class='number'>Share</th><th></th></tr></thead><tbody>\n{}</tbody></table></div>\n",
      id, rows);
}

const char* how_it_was_timed(const StepTimes& time) {
  if (!time.ops.empty())
    return "--profile timed each op on the device, where communication may overlap the others.";
  if (time.is_on_host) return "--profile gives the time of each op.";
  return "These are the host's times, and the host only queues the device's work; --profile times the "
         "device.";
}

}  // namespace

std::string time_section(const StepTimes& time) {
  if (time.steps == 0) return "";
  Parts phases;
  for (const auto& [phase, seconds] : time.phases)
    phases.emplace_back(kPhaseTitles[static_cast<int>(phase)], seconds);
  if (time.ops.empty()) {
    phases.emplace_back(time.is_on_host ? "Logging and the loop" : "Waiting for the device, and logging",
                        std::max(time.seconds - sum_of(phases), 0.0));
  }
  const std::string section =
      "<h2>Where a step's time went</h2>\n" +
      html::paragraph(
          fmt::format("The mean of the last job's {} steps on rank 0, without evaluating and saving. {}",
                      html::with_commas(time.steps), how_it_was_timed(time))) +
      table_of("phases", phases, time.steps);

  Parts ops(time.ops.begin(), time.ops.end());
  std::ranges::sort(ops, std::greater(), &Parts::value_type::second);
  return section + (ops.empty() ? "" : "<h3>By op</h3>\n" + table_of("ops", ops, time.steps));
}

}  // namespace ringlet
