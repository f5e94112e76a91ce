#include <ringlet/train/report/run_log.hpp>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <filesystem>

#include <ringlet/core/error.hpp>
#include <ringlet/core/printable.hpp>
#include <ringlet/data/encoding.hpp>
#include <ringlet/train/run_folder.hpp>

namespace ringlet {
namespace {

constexpr double kMostSteps = 0x1p53;

// Takes `prefix` and a number from the start of `text`.
bool take(std::string_view& text, std::string_view prefix, double& number) {
  if (!text.starts_with(prefix)) return false;
  const auto [end, error] = std::from_chars(text.data() + prefix.size(), text.data() + text.size(), number);
  text.remove_prefix(end - text.data());
  return error == std::errc();
}

// NaN stands for anything else, such as null.
double number_in(std::string_view json) {
  double number = 0;
  return take(json, "", number) ? number : NAN;
}

class LogReader {
 public:
  explicit LogReader(RunLog& log) : log_(log), loss_(log.training["loss"]), rate_(log.training["lr"]) {}

  // Returns false if the line is no event.
  bool read(std::string_view line) { return read_plain_step(line) || read_event(line); }

 private:
  // Nearly every line is a step as the Reporter spells it. A JSON parser would take longer than a small
  // model's step did.
  bool read_plain_step(std::string_view line) {
    double step = 0, epoch = 0, loss = 0, rate = 0;
    return take(line, R"({"event":"step","step":)", step) && take(line, R"(,"epoch":)", epoch) &&
           take(line, R"(,"loss":)", loss) && take(line, R"(,"lr":)", rate) && line == "}" &&
           add_step(step, loss, rate);
  }

  bool read_event(std::string_view line) {
    Metadata members = json_members(line).value_or(Metadata());
    const std::string event = members["event"];
    const double step = number_in(members["step"]), total = number_in(members["total"]);
    if (event == R"("step")") return add_step(step, number_in(members["loss"]), number_in(members["lr"]));
    if (event.empty() || !reach(step)) return false;
    for (const char* name : {"event", "step", "epoch", "total"}) members.erase(name);
    for (const auto& [name, json] : members) {
      const double number = number_in(json);
      if (event == R"("done")") {
        log_.done[name] = number;
      } else if (event == R"("eval")" || event == R"("test")") {
        const double mean = name == "loss" ? number : measure_of(name).factor * number / total;
        (event == R"("eval")" ? log_.validation : log_.test)[name].add({step, mean});
      }
    }
    return true;
  }

  bool add_step(double step, double loss, double rate) {
    if (!reach(step)) return false;
    loss_.add({step, loss});
    rate_.add({step, rate});
    return true;
  }

  bool reach(double step) {
    if (!(step >= 0 && step <= kMostSteps)) return false;
    log_.last_step = std::max(log_.last_step, static_cast<int64_t>(step));
    return true;
  }

  RunLog& log_;
  Curve &loss_, &rate_;
};

}  // namespace

Measure measure_of(const std::string& name) {
  if (name == "correct") return {"accuracy (%)", 100};
  if (name == "correct_top5") return {"top-5 accuracy (%)", 100};
  return {name};
}

RunLog read_run_log(const std::string& folder) {
  const std::optional<RunDescription> description = read_run_description(folder);
  if (!description) {
    std::error_code ignored;
    fail<InputError>("{} holds no run: {}", without_password(folder),
                     std::filesystem::is_directory(folder, ignored) ? "it has no run.json of Ringlet's"
                                                                    : "it is not a folder");
  }
  RunLog log{.name = folder, .description = *description};
  LogReader reader(log);
  TextReader lines(folder + "/" + kMetricsName);
  while (const std::optional<std::string_view> line = lines.next_line()) {
    const std::string_view text = without_line_end(*line);
    // A line without an end is still being written, or its writer was killed.
    if (text.empty() || reader.read(text) || text.size() == line->size()) continue;
    fail<InputError>("{} is damaged: line {} is no event of a run", lines.name(), lines.line());
  }
  for (RunLog::Curves* curves : {&log.training, &log.validation, &log.test}) {
    std::erase_if(*curves, [](const auto& named) { return named.second.stretches().empty(); });
  }
  return log;
}

}  // namespace ringlet
