#include <ringlet/train/report/reporter.hpp>

#include <fmt/compile.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>

#include <ringlet/core/file.hpp>
#include <ringlet/io/json_text.hpp>
#include <ringlet/train/run_folder.hpp>

namespace ringlet {
namespace {

using namespace std::chrono_literals;

constexpr auto kRefresh = 100ms;    // of the bar and the files
constexpr auto kPlainRefresh = 5s;  // of the lines that stand in for the bar
constexpr uint64_t kLongestLine = 1 << 14;

std::string log_in(const std::string& folder) { return folder + "/" + kMetricsName; }

std::string piece_of(const InputFile& file, uint64_t begin, uint64_t end) {
  std::string piece(end - begin, '\0');
  file.read(begin, std::as_writable_bytes(std::span(piece)));
  return piece;
}

// The log may be shorter than the checkpoint says, if someone has edited or removed it.
int64_t whole_lines_within(const std::string& path, int64_t bytes) {
  if (bytes <= 0 || !std::filesystem::exists(path)) return 0;
  const InputFile file(path);
  for (uint64_t end = std::min<uint64_t>(bytes, file.size()); end > 0;) {
    const uint64_t begin = end - std::min(end, kLongestLine);
    const size_t last = piece_of(file, begin, end).rfind('\n');
    if (last != std::string::npos) return static_cast<int64_t>(begin + last + 1);
    end = begin;
  }
  return 0;
}

// The `done` event, if the run had ended at the checkpoint that was saved after the first `bytes`.
std::string closing_line(const std::string& path, int64_t bytes) {
  if (bytes <= 0 || !std::filesystem::exists(path)) return "";
  const InputFile file(path);
  const uint64_t begin = std::min<uint64_t>(bytes, file.size());
  const std::string rest = piece_of(file, begin, std::min(begin + kLongestLine, file.size()));
  const size_t done = rest.find(R"({"event":"done")");
  const bool trained_on = rest.find(R"({"event":"step")") != std::string::npos;
  return done != std::string::npos && !trained_on && rest.ends_with("\n") ? rest.substr(done) : "";
}

// As in "42s", "3m05s" or "2h30m".
std::string duration_text(double seconds) {
  const auto whole = static_cast<int64_t>(std::min(seconds, 1e15));
  if (whole < 60) return fmt::format("{}s", whole);
  if (whole < 3600) return fmt::format("{}m{:02}s", whole / 60, whole % 60);
  return fmt::format("{}h{:02}m", whole / 3600, whole / 60 % 60);
}

std::string describe_optimizer(const TrainSettings& settings, bool is_own) {
  std::string text =
      fmt::format("{}, rate {:g}, schedule {}", is_own ? "the program's own" : settings.optimizer,
                  settings.lr, settings.schedule);
  const auto add = [&](bool applies, const char* name, double value) {
    if (applies && value != 0) text += fmt::format(", {} {:g}", name, value);
  };
  add(settings.schedule == "warmup-cosine", "warm-up", settings.warmup);
  add(settings.schedule != "fixed", "down to", settings.min_lr);
  if (!is_own) {
    add(settings.optimizer == "sgd", settings.nesterov ? "Nesterov momentum" : "momentum", settings.momentum);
    if (settings.optimizer != "sgd") text += fmt::format(", betas {:g}", fmt::join(settings.betas, " and "));
    add(true, settings.decays_1d ? "decay" : "decay (not of biases and norms)", settings.weight_decay);
    add(true, "clip", settings.clip);
  }
  add(true, "EMA", settings.ema);
  return text;
}

double shown_mean(const Score& score, const Metric& metric) {
  return (metric.in_percent ? 100 : 1) * score.mean(metric.name);
}

std::string tag_for(std::string tag, const std::string& set) {
  const size_t place = tag.find("{}");
  return place == std::string::npos ? tag + "/" + set : tag.replace(place, 2, set);
}

}  // namespace

Reporter::Reporter(const std::string& folder, const TrainSettings& settings, const TaskTraits& traits,
                   const Progress& start)
    : settings_(settings),
      traits_(traits),
      earlier_closing_line_(closing_line(log_in(folder), start.metrics_bytes)),
      metrics_(log_in(folder), whole_lines_within(log_in(folder), start.metrics_bytes)),
      board_(folder, start.board_bytes, traits.loss_epoch_tag.empty() ? start.step + 1 : start.epoch),
      first_step_(start.step),
      last_shown_step_(start.step) {}

void Reporter::recipe(const Schedule& schedule, bool has_own_optimizer) {
  say(fmt::format("Optimizer: {}; {} steps of {} samples", describe_optimizer(settings_, has_own_optimizer),
                  schedule.steps(), schedule.global_batch()));
  if (!traits_.augmentation.empty()) say("Augmentation: " + traits_.augmentation);
}

void Reporter::step(const StepReport& report, const Progress& progress, const Schedule& schedule) {
  const bool logged = report.step % settings_.log_every == 0;
  if (logged) unwritten_.push_back({report.step, report.epoch, report.tally.loss, report.lr});
  const Clock::time_point now = Clock::now();
  if (now - last_flush_ >= kRefresh) {
    write_steps();
    metrics_.flush();
    board_.flush();
    last_flush_ = now;
  }
  const bool due = console_.is_terminal()    ? now - last_shown_ >= kRefresh
                   : settings_.log_every > 1 ? logged
                                             : now - last_shown_ >= kPlainRefresh;
  // Progress is not worth holding up the other ranks for.
  if (due && !Console::is_blocked()) show_progress(report, progress, schedule, now);
}

// Many at once take a fraction of the time that each would take between two steps, with cold caches.
void Reporter::write_steps() {
  fmt::memory_buffer line;
  for (const auto& [step, epoch, loss, lr] : unwritten_) {
    line.clear();
    fmt::format_to(fmt::appender(line),
                   FMT_COMPILE("{{\"event\":\"step\",\"step\":{},\"epoch\":{},\"loss\":{},\"lr\":{}}}\n"),
                   step, epoch, loss, lr);
    metrics_.append({line.data(), line.size()});
    board_.scalars(step, {{"train_loss", loss}, {"lr", lr}});
  }
  unwritten_.clear();
}

void Reporter::show_progress(const StepReport& report, const Progress& progress, const Schedule& schedule,
                             Clock::time_point now) {
  const auto rate_since = [&](int64_t step, Clock::time_point time) {
    return static_cast<double>(report.step - step) / std::chrono::duration<double>(now - time).count();
  };
  // The rate of the whole job takes in its evaluations and saves.
  const double seconds_left =
      static_cast<double>(schedule.steps_left(progress)) / rate_since(first_step_, start_);
  const std::string epoch = fmt::format("Epoch {}/{}", report.epoch + 1, schedule.epochs());
  const double rate = rate_since(last_shown_step_, last_shown_);
  const double tokens = rate * static_cast<double>(schedule.global_batch()) * traits_.tokens_per_sample;
  const std::string figures =
      fmt::format("step {}, loss {:.4f}, {} left{}, {}", report.step, report.tally.loss,
                  duration_text(seconds_left), describe_metrics(progress.epoch_so_far, traits_.metrics),
                  tokens > 0 ? fmt::format("{:.0f} tokens/s", tokens) : fmt::format("{:.1f} steps/s", rate));
  last_shown_ = now;
  last_shown_step_ = report.step;

  const double fraction =
      traits_.saves_each_epoch
          ? static_cast<double>(report.place.step_end) / static_cast<double>(traits_.samples)
          : static_cast<double>(report.step) / static_cast<double>(schedule.steps());
  if (console_.is_terminal()) {
    console_.bar(epoch, fraction, figures);
  } else {
    console_.line(fmt::format("{} [{:3.0f}%] {}", epoch, 100 * fraction, figures));
  }
}

void Reporter::epoch_trained(const Progress& progress, const Schedule& schedule) {
  const Score& score = progress.epoch_so_far;
  say(fmt::format("Epoch {}/{}: mean loss {:.4f}{}", progress.epoch + 1, schedule.epochs(), score.loss(),
                  describe_metrics(score, traits_.metrics)));
}

void Reporter::evaluated(const Progress& progress, const Score& score, HeldOut set) {
  write_steps();
  const char* event = set == HeldOut::test ? "test" : "eval";
  std::string line = fmt::format(R"({{"event":"{}","step":{},"epoch":{},"loss":{},"total":{})", event,
                                 progress.step, progress.epoch, json_number(score.loss()), score.total);
  board_.scalars(progress.step, {{fmt::format("{}_loss", event), score.loss()}});
  for (const auto& [name, sum] : score.sums)
    line += fmt::format(",{}:{}", json_string(name), json_number(sum));
  for (const Metric& metric : traits_.metrics) {
    board_.scalars(progress.step, {{fmt::format("{}_{}", event, metric.name), shown_mean(score, metric)}});
  }
  metrics_.append(line + "}\n");
  if (set == HeldOut::validation) unplotted_ = {progress.step, progress.epoch, score};
}

void Reporter::epoch_ended(const Progress& progress) {
  write_steps();
  plot_epoch("train", progress.epoch, progress.epoch_so_far);
  if (unplotted_ && unplotted_->step == progress.step) plot_epoch("test", progress.epoch, unplotted_->score);
  unplotted_.reset();
}

// It comes after the last checkpoint, so a resume takes all of this back.
void Reporter::done(int64_t step, const Speed& speed) {
  write_steps();
  if (unplotted_) plot_epoch("test", unplotted_->epoch, unplotted_->score);
  const double rate = speed.samples > 0 ? static_cast<double>(speed.samples) / speed.train_seconds : 0;
  std::string line = fmt::format(
      R"({{"event":"done","step":{},"train_seconds":{},"samples_per_second":{},"median_step_seconds":{})",
      step, json_number(speed.train_seconds), json_number(rate), json_number(speed.median_step_seconds));
  if (const double tokens = rate * traits_.tokens_per_sample; tokens > 0) {
    line += fmt::format(R"(,"tokens_per_second":{})", json_number(tokens));
    say(fmt::format("Trained at {:.0f} tokens/s", tokens));
  }
  line += "}\n";
  // Resuming a finished run trains nothing, and must not erase its figures.
  metrics_.append(speed.samples == 0 && !earlier_closing_line_.empty() ? earlier_closing_line_ : line);
  metrics_.flush();
  board_.flush();
}

void Reporter::sync(Progress& progress) {
  write_steps();
  metrics_.start_sync();
  progress.board_bytes = board_.sync();
  progress.metrics_bytes = metrics_.sync();
}

void Reporter::move_to(const std::string& folder) {
  metrics_.move_to(log_in(folder));
  board_.move_to(folder);
}

void Reporter::plot_epoch(const std::string& set, int64_t epoch, const Score& score) {
  if (!traits_.loss_epoch_tag.empty())
    board_.scalars(epoch, {{tag_for(traits_.loss_epoch_tag, set), score.loss()}});
  for (const Metric& metric : traits_.metrics) {
    if (!metric.epoch_tag.empty())
      board_.scalars(epoch, {{tag_for(metric.epoch_tag, set), shown_mean(score, metric)}});
  }
}

}  // namespace ringlet
