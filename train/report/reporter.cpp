#include <ringlet/train/report/reporter.hpp>

#include <fmt/format.h>

#include <filesystem>

#include <ringlet/core/file.hpp>
#include <ringlet/io/json_text.hpp>

namespace ringlet {
namespace {

using namespace std::chrono_literals;

constexpr auto kRefresh = 100ms;    // of the bar and the files
constexpr auto kPlainRefresh = 5s;  // of the lines that stand in for the bar

// The log may be shorter than the checkpoint says, if someone has edited or removed it.
int64_t whole_lines_within(const std::string& path, int64_t bytes) {
  if (bytes == 0 || !std::filesystem::exists(path)) return 0;
  return static_cast<int64_t>(InputFile(path).head(bytes).rfind('\n') + 1);
}

// The `done` event that follows the first `bytes`, if the run had ended there.
std::string closing_line(const std::string& path, int64_t bytes) {
  if (bytes == 0 || !std::filesystem::exists(path)) return "";
  const std::string log = InputFile(path).head(bytes + 1000);
  const std::string rest = log.substr(std::min<size_t>(bytes, log.size()));
  return rest.starts_with(R"({"event":"done")") && rest.ends_with("\n") ? rest : "";
}

// Classifiers are plotted by epoch and the others by step. Each run has one axis, so a resume can cut it.
int64_t first_point(const TaskTraits& traits, const Progress& start) {
  return traits.classifies ? start.epoch : start.step + 1;
}

}  // namespace

std::string describe_score(const Score& score, const TaskTraits& traits) {
  if (!traits.classifies) {
    return fmt::format("Held-out loss: {:.4f} over {} tokens", score.loss(), score.total);
  }
  std::string text =
      fmt::format("Test set: Accuracy: {}/{} ({:.2f}%)", score.correct, score.total, 100 * score.accuracy());
  if (traits.shows_top5) {
    text += fmt::format(", top-5 {:.2f}%, loss {:.4f}", 100 * score.accuracy_top5(), score.loss());
  }
  return text;
}

Reporter::Reporter(const std::string& folder, const TrainSettings& settings, const TaskTraits& traits,
                   const Progress& start)
    : settings_(settings),
      traits_(traits),
      earlier_closing_line_(closing_line(folder + "/metrics.jsonl", start.metrics_bytes)),
      metrics_(folder + "/metrics.jsonl", whole_lines_within(folder + "/metrics.jsonl", start.metrics_bytes)),
      board_(folder, first_point(traits, start)),
      last_shown_step_(start.step) {}

void Reporter::step(const StepReport& report, const Score& epoch_so_far) {
  const bool logged = report.step % settings_.log_every == 0;
  if (logged) {
    metrics_.append(fmt::format(R"({{"event":"step","step":{},"epoch":{},"loss":{},"lr":{}}})"
                                "\n",
                                report.step, report.epoch, double{report.loss}, report.lr));
    if (!traits_.classifies) board_.scalar("train_loss", report.step, report.loss);
  }
  const Clock::time_point now = Clock::now();
  if (now - last_flush_ >= kRefresh) {
    metrics_.flush();
    board_.flush();
    last_flush_ = now;
  }
  const bool due = console_.is_terminal()    ? now - last_shown_ >= kRefresh
                   : settings_.log_every > 1 ? logged
                                             : now - last_shown_ >= kPlainRefresh;
  // Progress is not worth holding up the other ranks for.
  if (due && !Console::is_blocked()) show_progress(report, epoch_so_far, now);
}

void Reporter::show_progress(const StepReport& report, const Score& epoch_so_far, Clock::time_point now) {
  const double rate = static_cast<double>(report.step - last_shown_step_) /
                      std::chrono::duration<double>(now - last_shown_).count();
  last_shown_ = now;
  last_shown_step_ = report.step;

  const std::string epoch = fmt::format("Epoch {}/{}", report.epoch + 1, settings_.epochs);
  const std::string figures = fmt::format("step {}, loss {:.4f}{}, {:.1f} steps/s", report.step, report.loss,
                                          accuracies(epoch_so_far), rate);
  const double fraction =
      traits_.saves_each_epoch
          ? static_cast<double>(report.place.step_end) / static_cast<double>(traits_.samples)
          : static_cast<double>(report.epoch + 1) / static_cast<double>(settings_.epochs);
  if (console_.is_terminal()) {
    console_.bar(epoch, fraction, figures);
  } else {
    console_.line(fmt::format("{} [{:3.0f}%] {}", epoch, 100 * fraction, figures));
  }
}

void Reporter::epoch_trained(const Progress& progress) {
  const Score& score = progress.epoch_so_far;
  say(fmt::format("Epoch {}/{}: mean loss {:.4f}{}", progress.epoch + 1, settings_.epochs, score.loss(),
                  accuracies(score)));
  if (traits_.classifies) plot_epoch("train", progress.epoch, score);
}

void Reporter::evaluated(const Progress& progress, const Score& score) {
  say(describe_score(score, traits_));
  metrics_.append(fmt::format(R"({{"event":"eval","step":{},"epoch":{},"loss":{},"correct":{},"total":{})",
                              progress.step, progress.epoch, json_number(score.loss()), score.correct,
                              score.total));
  metrics_.append(traits_.classifies ? fmt::format(",\"correct_top5\":{}}}\n", score.correct_top5) : "}\n");
  if (traits_.classifies) {
    plot_epoch("test", progress.epoch, score);
  } else {
    board_.scalar("eval_loss", progress.step, score.loss());
  }
}

void Reporter::done(int64_t step, const Speed& speed) {
  const double rate = speed.samples > 0 ? static_cast<double>(speed.samples) / speed.train_seconds : 0;
  const std::string line = fmt::format(
      R"({{"event":"done","step":{},"train_seconds":{},"samples_per_second":{},"median_step_seconds":{}}})"
      "\n",
      step, json_number(speed.train_seconds), json_number(rate), json_number(speed.median_step_seconds));
  // Resuming a finished run trains nothing, and must not erase its figures.
  metrics_.append(speed.samples == 0 && !earlier_closing_line_.empty() ? earlier_closing_line_ : line);
  metrics_.flush();
  board_.flush();
}

int64_t Reporter::sync() {
  board_.flush();
  return metrics_.sync();
}

std::string Reporter::accuracies(const Score& score) const {
  if (!traits_.classifies) return "";
  if (!traits_.shows_top5) return fmt::format(", accuracy {:.2f}%", 100 * score.accuracy());
  return fmt::format(", top-1 {:.2f}%, top-5 {:.2f}%", 100 * score.accuracy(), 100 * score.accuracy_top5());
}

void Reporter::plot_epoch(const std::string& set, int64_t epoch, const Score& score) {
  board_.scalar("loss/" + set, epoch, score.loss());
  board_.scalar("acc/" + set + "_top1", epoch, 100 * score.accuracy());
  board_.scalar("acc/" + set + "_top5", epoch, 100 * score.accuracy_top5());
}

}  // namespace ringlet
