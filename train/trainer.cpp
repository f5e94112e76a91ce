#include <ringlet/train/trainer.hpp>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <optional>
#include <utility>

#include <ringlet/core/backend.hpp>
#include <ringlet/core/error.hpp>
#include <ringlet/core/file.hpp>
#include <ringlet/core/ops.hpp>
#include <ringlet/io/json_text.hpp>
#include <ringlet/train/evaluation.hpp>
#include <ringlet/train/plain_values.hpp>
#include <ringlet/train/report/reporter.hpp>
#include <ringlet/train/report/step_clock.hpp>
#include <ringlet/train/report/step_profile.hpp>
#include <ringlet/train/resume.hpp>
#include <ringlet/train/run_folder.hpp>
#include <ringlet/train/schedule.hpp>
#include <ringlet/train/stepper.hpp>
#include <ringlet/train/weights.hpp>

namespace ringlet {
namespace {

void require_same_job(World& world, const Flags& flags, const TaskTraits& traits) {
  Metadata facts = {{"the training data", fmt::format("{} samples, {}", traits.samples, traits.fingerprint)}};
  // Paths and resources may differ from host to host.
  const std::vector<std::string> local = {
      "data",        "data_root", "val_data", "init",       "ckpt_path",  "out",       "download",
      "mirror",      "nproc",     "n_gpu",    "world_size", "local_rank", "node_rank", "master_addr",
      "master_port", "threads",   "n_worker", "timeout",    "simd",       "cache_mb"};
  for (const auto& [name, value] : flags.values()) {
    std::string flag = "--" + name;
    std::ranges::replace(flag, '_', '-');
    if (std::ranges::count(local, name) == 0) facts[flag] = value;
  }
  facts["whether --init is given"] = flags.given("--init") ? "yes" : "no";
  world.require_same(facts);
}

// 0 · x is 0 for every finite x, and NaN for the others.
bool has_finite_weights(const Module& model) {
  constexpr int64_t kPiece = 1 << 20;
  Tensor total = Tensor::zeros({});
  for (const auto& [name, tensor] : model.state()) {
    if (tensor.dtype() != DType::f32) continue;
    for (int64_t start = 0; start < tensor.count(); start += kPiece) {
      total = total + sum(0 * tensor.detach().view(start, {std::min(kPiece, tensor.count() - start)}));
    }
  }
  return total.item() == 0;
}

class Trainer {
 public:
  Trainer(World& world, Task& task, const TrainSettings& settings, const Flags& flags)
      : world_(world), task_(task), settings_(settings), flags_(flags), traits_(task.traits()) {
    if (traits_.samples == 0) fail<InputError>("there is no training sample");
    if (world.is_main()) folder_.emplace(settings.out, settings.resume);
    optimizer_ = settings.make_optimizer(task.model().parameters());
    find_starting_point();
    parallel_.emplace(task.model(), world.group(), DataParallelOptions{settings.bucket_mb});
    const bool use_graph = settings.graph && !settings.profile && traits_.repeats &&
                           settings.grad_accum == 1 && world.device() != Device::cpu &&
                           (world.size() == 1 || world.group().capturable());
    stepper_.emplace(task, *parallel_, *optimizer_, settings.seed, use_graph);
    on_main([&] { open_logs(); });
    if (settings.profile) profile_.emplace(world);
  }

  TrainResult run() {
    world_.defer_signals();
    task_.model().train();
    clock_.restart();
    while (progress_.epoch < settings_.epochs) {
      if (progress_.position < traits_.samples) train_epoch();
      if (stop_requested_) stop_on_signal();
      if (progress_.position < traits_.samples) break;
      end_epoch();
    }
    return finish();
  }

 private:
  // Rank 0 alone touches files. However long that takes, the others do not count it as a freeze.
  void on_main(const std::function<void()>& work) {
    if (world_.is_main()) world_.take_time(work);
  }

  Metadata course() { return course_settings(settings_, flags_, traits_, world_.size()); }

  void find_starting_point() {
    continues_folder_ = folder_ && std::filesystem::exists(folder_->checkpoint());
    const std::string checkpoint =
        world_.broadcast(continues_folder_ ? folder_->checkpoint() : settings_.resume_from);
    if (checkpoint.empty()) {
      if (!settings_.init.empty()) load_initial_weights(world_, task_, settings_.init);
      return;
    }
    const Resumption resumption =
        resume(world_, checkpoint, course(), flags_.given("--lr"), task_.model(), *optimizer_);
    progress_ = resumption.progress;
    settings_.lr = resumption.lr;
    saved_step_ = progress_.step;
    if (!world_.is_main()) return;
    Console().line(fmt::format("Resuming {} after step {}", checkpoint, progress_.step));
    for (const std::string& notice : resumption.notices) Console().line(notice);
  }

  void open_logs() {
    Metadata resolved = flags_.values();
    resolved["out"] = json_string(folder_->path());
    resolved["lr"] = json_number(settings_.lr);
    folder_->describe_run(world_, resolved, traits_);
    reporter_.emplace(folder_->path(), settings_, traits_, progress_);
    reporter_->say(fmt::format("Training on {} × {}; writing to {}", world_.size(), backend().description(),
                               folder_->path()));
    // The last process may have been killed between the checkpoint and the best weights.
    if (continues_folder_ && progress_.best_step == progress_.step) save_best();
  }

  // Until the epoch ends, --max-steps is reached or a rank has had a signal.
  void train_epoch() {
    const int64_t global_batch = settings_.batch_size * settings_.grad_accum * world_.size();
    const int64_t steps_per_epoch = (traits_.samples + global_batch - 1) / global_batch;
    task_.seek(progress_.epoch, progress_.position);
    while (progress_.position < traits_.samples && !reached_max_steps() && !stop_requested_) {
      if (world_.stop_signal() != 0) stepper_->request_stop();
      world_.note_step(++progress_.step);
      const double lr =
          scheduled_lr(settings_, progress_.epoch, progress_.position / global_batch, steps_per_epoch);
      const int64_t position = stepper_->run(progress_.step, progress_.epoch, lr).step_end;
      clock_.add_samples(position - std::exchange(progress_.position, position));
      if (profile_) profile_->add_step();
      take_reports(false);
      clock_.step_queued();
      if (settings_.save_every > 0 && progress_.step % settings_.save_every == 0) {
        pause([&] { save_checkpoint(); });
      }
    }
  }

  bool reached_max_steps() const { return settings_.max_steps > 0 && progress_.step >= settings_.max_steps; }

  void take_reports(bool waiting) {
    while (const std::optional<StepReport> report = stepper_->next_report(waiting)) {
      if (!std::isfinite(report->loss)) {
        fail_as_diverged(fmt::format("the loss is {}", std::abs(report->loss)), report->step);
      }
      const int64_t count = report->place.global_count.value();
      progress_.epoch_so_far +=
          {report->loss * static_cast<double>(count), count, report->correct, report->correct_top5};
      stop_requested_ = stop_requested_ || report->stop_requested;
      if (reporter_) reporter_->step(*report, progress_.epoch_so_far);
    }
  }

  // Every rank comes here at the same step, since all see the same loss and the same weights.
  [[noreturn]] void fail_as_diverged(const std::string& what, int64_t step) {
    on_main([&] { reporter_->sync(); });
    world_.group().barrier();
    fail("{} at step {}; {}. Try a lower --lr, or --clip", what, step,
         saved_step_ < 0 ? "nothing was saved" : fmt::format("the checkpoint of step {} stays", saved_step_));
  }

  // Lets the device catch up, then does `work` outside the steps' time.
  void pause(const std::function<void()>& work) {
    take_reports(true);
    clock_.caught_up();
    parallel_->broadcast_buffers();
    // A finite loss can still end in a ruinous update, which must not replace the last good checkpoint.
    if (!has_finite_weights(task_.model())) fail_as_diverged("the weights are not finite", progress_.step);
    work();
    if (profile_) profile_->discard();
    clock_.restart();
  }

  void end_epoch() {
    const auto advance = [&] {
      ++progress_.epoch;
      progress_.position = 0;
    };
    if (!traits_.saves_each_epoch) return advance();
    pause([&] {
      on_main([&] { reporter_->epoch_trained(progress_); });
      score_weights();
      advance();
      progress_.epoch_so_far = {};
      save_all();
    });
  }

  // If a signal or an error cuts the evaluation short, the steps are saved, and a resumed run repeats it.
  void score_weights() {
    if (!settings_.evaluates || progress_.evaluated_step == progress_.step) return;
    stepper_->drop_graph();
    const auto [score, interrupted] = evaluate(world_, task_, [&] { save_before_stopping(); });
    if (interrupted) stop_on_signal();
    if (!score) return;
    if (!std::isfinite(score->loss())) fail_as_diverged("the held-out loss is not finite", progress_.step);
    progress_.evaluated_step = progress_.step;
    const double merit = traits_.classifies ? score->accuracy() : -score->loss();
    if (progress_.best_step < 0 || merit > progress_.best_merit) {
      progress_.best_step = progress_.step;
      progress_.best_merit = merit;
    }
    on_main([&] { reporter_->evaluated(progress_, *score); });
  }

  // The logs go first, so that they always reach as far as the checkpoint says.
  void save_checkpoint() {
    on_main([&] {
      progress_.metrics_bytes = reporter_->sync();
      ringlet::save_checkpoint(folder_->checkpoint(), task_.model(), *optimizer_, progress_, course(),
                               traits_.metadata);
    });
    saved_step_ = progress_.step;
  }

  // The weights follow the checkpoint, from which a resumed run can write them again.
  void save_all() {
    save_checkpoint();
    on_main([&] {
      save_weights(task_.model(), folder_->last_weights(), traits_.metadata);
      if (progress_.best_step == progress_.step) save_best();
    });
    exported_step_ = progress_.step;
  }

  void save_best() {
    save_weights(task_.model(), folder_->best_weights(), traits_.metadata);
    task_.on_best(folder_->path());
  }

  void save_before_stopping() {
    pause([&] { save_all(); });
    on_main([&] {
      reporter_->say(
          fmt::format("Stopped and saved after step {}. To go on, repeat the command with --out {} --resume",
                      progress_.step, folder_->path()));
    });
  }

  [[noreturn]] void stop_on_signal() {
    save_before_stopping();
    throw Interrupted{std::ranges::max(values_of_all_ranks(world_, world_.stop_signal()))};
  }

  TrainResult finish() {
    if (exported_step_ != progress_.step) {
      pause([&] {
        score_weights();
        save_all();
      });
    }
    const Speed speed = clock_.speed();
    const std::string trace = profile_ ? profile_->trace() : "";
    on_main([&] {
      if (profile_) {
        write_file(folder_->path() + "/trace.json", trace);
        reporter_->say(profile_->table());
      }
      reporter_->done(progress_.step, speed);
    });
    return {progress_.step, speed.train_seconds, folder_ ? folder_->path() : ""};
  }

  World& world_;
  Task& task_;
  TrainSettings settings_;
  const Flags& flags_;
  TaskTraits traits_;
  std::optional<RunFolder> folder_;  // on rank 0, like the reporter
  std::optional<Reporter> reporter_;
  std::unique_ptr<Optimizer> optimizer_;
  std::optional<DataParallel> parallel_;
  std::optional<Stepper> stepper_;
  std::optional<StepProfile> profile_;
  StepClock clock_;

  Progress progress_;
  bool continues_folder_ = false;  // the checkpoint is the folder's own
  bool stop_requested_ = false;
  int64_t saved_step_ = -1;     // of the last checkpoint
  int64_t exported_step_ = -1;  // of the last model.safetensors
};

}  // namespace

TrainResult train(World& world, Task& task, const TrainSettings& settings, const Flags& flags) {
  require_same_job(world, flags, task.traits());
  try {
    if (!settings.eval_only) return Trainer(world, task, settings, flags).run();
    evaluate_only(world, task, settings, flags);
    return {};
  } catch (const OutOfMemory& error) {
    fail("{}; lower --batch-size (--grad-accum keeps the global batch)", error.what());
  }
}

}  // namespace ringlet
