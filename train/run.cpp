// Starting a run, and taking its steps. run_events.cpp has what happens between them, and
// run_report.cpp the report.
#include <ringlet/train/run.hpp>

#include <algorithm>
#include <bit>
#include <cmath>

#include <ringlet/core/backend.hpp>
#include <ringlet/core/error.hpp>
#include <ringlet/train/earlier_run.hpp>
#include <ringlet/train/explain/explain.hpp>
#include <ringlet/train/host_values.hpp>
#include <ringlet/train/resume.hpp>

namespace ringlet {

Run::Run(World& world, Task& task, const TrainSettings& settings, const Flags& flags)
    : world_(world),
      task_(task),
      settings_(settings),
      flags_(flags),
      traits_(task.traits()),
      schedule_(settings_, traits_.samples, world.size()),
      average_(task.model(), settings.ema) {
  if (flags.given_now("--epochs") && settings.steps > 0 &&
      settings.steps != settings.epochs * schedule_.steps_per_epoch()) {
    fail<InputError>("--steps {} disagrees with --epochs {}, of {} steps each", settings.steps,
                     settings.epochs, schedule_.steps_per_epoch());
  }
  make_optimizer();
  if (world.is_main()) output_.emplace(settings_, traits_);
  if (output_) world.note_run_folder(output_->folder());
  const std::vector<std::string> notices = find_starting_point();
  // Clipping needs the whole gradient's norm, with the same bytes however the optimizer is cut.
  parallel_.emplace(task.model(), world.group(),
                    DataParallelOptions{.bucket_mb = settings.bucket_mb,
                                        .shards = settings.shards,
                                        .scatters = optimizer_->is_sharded() && !optimizer_->clips()});
  average_.reset();
  const bool use_graph = settings.graph && !settings.profile && traits_.repeats && settings.grad_accum == 1 &&
                         world.device() != Device::cpu && (world.size() == 1 || world.group().capturable());
  stepper_.emplace(world, task, *parallel_, *optimizer_, settings.seed, use_graph, settings.shards > 0);

  on_main([&] {
    output_->begin(world, flags, progress_);
    study_options().folder = output_->folder();
    for (const std::string& notice : notices) say(notice);
    say(fmt::format("Training on {} × {}; writing to {}", world.size(), backend().description(),
                    output_->folder()));
    output_->reporter().recipe(schedule_, has_own_optimizer_);
    // The last process may have been killed between the checkpoint and the best weights.
    if (progress_.best_step == progress_.step) average_.lend_to_model([&] { save_best(); });
  });
  if (settings.profile) profile_.emplace(world);
  task.model().train();
  world.defer_signals();
  postpone_save();
  clock_.restart();
}

// Rank 0 alone touches files. However long that takes, the others do not count it as a freeze.
void Run::on_main(const std::function<void()>& work) {
  if (world_.is_main()) world_.take_time(work);
}

void Run::say(const std::string& line) {
  on_main([&] { output_->reporter().say(line); });
}

void Run::make_optimizer() {
  settings_.freeze_parameters(task_.model());
  ParameterGroups groups = settings_.parameter_groups(task_.model());
  if (settings_.shards_optimizer) groups.sharded_over = &world_.group();
  optimizer_ = task_.make_optimizer(groups, settings_);
  has_own_optimizer_ = optimizer_ != nullptr;
  if (has_own_optimizer_ && settings_.shards_optimizer &&
      !(optimizer_->is_sharded() && optimizer_->replayable())) {
    fail<InputError>(
        "--shard-optimizer needs sgd, adam or adamw, but this program has an optimizer of its own");
  }
  if (has_own_optimizer_) return flags_.refuse({"--optimizer"}, "this program, which has its own");
  optimizer_ = settings_.make_optimizer(groups);
}

// Returns notices for the user.
std::vector<std::string> Run::find_starting_point() {
  record_ = record_of(settings_, flags_, traits_, world_.size());
  const std::string checkpoint = world_.broadcast(world_.is_main() ? checkpoint_to_resume(settings_) : "");
  if (checkpoint.empty()) {
    if (!settings_.init.empty()) load_initial_weights(world_, task_, settings_.init);
    return {};
  }
  Resumption resumption =
      resume(world_, checkpoint, record_, flags_, {task_.model(), *optimizer_, average_.state()});
  progress_ = resumption.progress;
  saved_step_ = first_step_ = progress_.step;
  if (resumption.has_average) average_.restored();
  settings_.lr = resumption.lr.value_or(settings_.lr);
  record_ = record_of(settings_, flags_, traits_, world_.size());
  record_[kFirstFormatKey] = std::to_string(resumption.first_format);
  resumption.notices.insert(resumption.notices.begin(),
                            fmt::format("Resuming {} after step {}", checkpoint, progress_.step));
  return resumption.notices;
}

// A request to stop travels with the next step's gradients, which costs nothing but takes that whole step.
// Where a kill follows the signal closely and steps are slow, the ranks also ask each other before each step.
bool Run::stop_is_requested() {
  if (stop_is_requested_ || !world_.is_killed_soon_after_signals()) return stop_is_requested_;
  constexpr std::chrono::milliseconds kSlowStep{20};
  const Clock::time_point now = Clock::now();
  const bool was_slow = now - std::exchange(last_step_, now) > kSlowStep;
  if (!asks_before_steps_ && !std::has_single_bit(static_cast<uint64_t>(progress_.step - first_step_)))
    return false;
  constexpr int kSlow = 1, kSignalled = 2;
  const int news = largest_on_any_rank(world_, world_.stop_signal() != 0 ? kSignalled : was_slow ? kSlow : 0);
  asks_before_steps_ = news == kSlow;
  return news == kSignalled;
}

void Run::step() {
  if (std::exchange(must_seek_, false)) task_.seek(progress_.epoch, progress_.position);
  if (world_.stop_signal() != 0) stepper_->request_stop();
  if (output_ && clock_.last_reading() >= next_save_) stepper_->request_save();
  world_.note_step(progress_.step + 1);
  BatchPlace place;
  try {
    place = stepper_->run(progress_.step + 1, progress_.epoch, schedule_.lr(progress_));
  } catch (const LoadFailure& failure) {
    if (progress_.step > 0) save_before_stopping();
    end_with_error(world_, failure.own_error);
  }
  average_.update();
  const int64_t position = place.step_end;
  require_step_size(position);
  clock_.add_samples(settings_.drop_last ? schedule_.global_batch() : position - progress_.position);
  // A task need not know of --drop-last.
  const bool drops_rest = settings_.drop_last && traits_.samples - position < schedule_.global_batch();
  progress_.position = drops_rest ? traits_.samples : position;
  ++progress_.step;
  if (profile_) profile_->add_step();
  take_reports(false);
  clock_.step_queued();
}

// A task deals its own batches, and may not have heeded the flags.
void Run::require_step_size(int64_t step_end) const {
  if (settings_.global_batch == 0 && !settings_.drop_last) return;
  const int64_t wanted = schedule_.global_batch();
  const int64_t left = traits_.samples - progress_.position, taken = step_end - progress_.position;
  if (taken == std::min(wanted, left)) return;
  if (left < 2 * wanted && taken == (settings_.drop_last ? left : (left + 1) / 2)) return;
  fail<InputError>(
      "this program took {} samples for a global batch of {}: give a --batch-size that fits the ranks, or "
      "let its Task deal batches by TrainSettings::sampling",
      taken, wanted);
}

void Run::take_reports(bool waiting) {
  while (const std::optional<StepReport> report = stepper_->next_report(waiting)) {
    const Tally& tally = report->tally;
    if (!std::isfinite(tally.loss))
      fail_as_diverged(fmt::format("the loss is {}", std::abs(tally.loss)), report->step);
    Score& score = progress_.epoch_so_far;
    const int64_t count = report->place.global_count.value();
    score.loss_sum += tally.loss * static_cast<double>(count);
    score.total += count;
    for (size_t index = 0; index < traits_.metrics.size(); ++index) {
      score.sums[traits_.metrics[index].name] += tally.sums[index];
    }
    stop_is_requested_ = stop_is_requested_ || tally.stop != 0;
    save_is_requested_ = save_is_requested_ || tally.save != 0;
    if (output_) output_->reporter().step(*report, progress_, schedule_);
  }
}

void Run::pause(const std::function<void()>& work) {
  take_reports(true);
  clock_.caught_up();
  parallel_->broadcast_buffers();
  // A finite loss can still end in a ruinous update, which must not replace the last good checkpoint.
  if (!has_finite_weights(task_.model())) fail_as_diverged("the weights are not finite", progress_.step);
  work();
  if (profile_) profile_->discard();
  clock_.restart();
}

// Every rank comes here at the same step, since all see the same loss and the same weights.
void Run::fail_as_diverged(const std::string& what, int64_t step) {
  on_main([&] { output_->reporter().sync(progress_); });
  write_report(fmt::format("The run failed: {} at step {}.", what, step));
  world_.group().barrier();
  fail("{} at step {}; {}. Try a lower --lr, or --clip", what, step,
       saved_step_ < 0 ? "nothing was saved" : fmt::format("the checkpoint of step {} stays", saved_step_));
}

}  // namespace ringlet
