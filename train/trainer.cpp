#include <ringlet/train/trainer.hpp>

#include <ringlet/core/error.hpp>
#include <ringlet/cpu/backend.hpp>
#include <ringlet/train/run.hpp>

namespace ringlet {
namespace {

bool is_multiple(int64_t step, int64_t interval) { return interval > 0 && step > 0 && step % interval == 0; }

// The loop counts steps, and all else is an event at a step. Events come first, since a resumed run may
// still owe those of its last step.
TrainResult run_to_the_end(Run& run, const TrainSettings& settings) {
  const Progress& progress = run.progress();
  while (true) {
    if (run.stop_is_requested()) run.stop_on_signal();

    const bool epoch_is_over = progress.position >= run.traits().samples;
    const bool closes_epoch = epoch_is_over && run.traits().saves_each_epoch;
    const bool validates =
        settings.eval_every > 0 ? is_multiple(progress.step, settings.eval_every) : closes_epoch;
    if (closes_epoch || validates) {
      run.pause([&] {
        if (closes_epoch) run.report_epoch();
        if (validates) run.validate();
        if (epoch_is_over) run.next_epoch();
        run.save_all();
      });
    } else if (epoch_is_over) {
      run.next_epoch();
    }
    if (run.schedule().is_over(progress) || run.is_out_of_patience()) return run.finish();

    run.step();
    if (is_multiple(progress.step, settings.save_every) || run.save_is_requested()) {
      run.pause([&] { run.save_checkpoint(); });
    }
  }
}

void require_same_job(World& world, const TrainSettings& settings, const Flags& flags,
                      const TaskTraits& traits) {
  Metadata facts = {{"the training data", fmt::format("{} samples, {}", traits.samples, traits.fingerprint)},
                    {"the validation data", traits.validation_fingerprint},
                    {"whether there is a test set", traits.has_test_set ? "yes" : "no"},
                    {"whether --init is given", settings.init.empty() ? "no" : "yes"}};
  for (const Flags::State& flag : flags.states()) {
    if (!flag.is_local) facts[flag.name] = flag.json;
  }
  world.require_same(facts);
}

}  // namespace

TrainResult train(World& world, Task& task, const TrainSettings& settings, const Flags& flags) {
  settings.check(flags);
  require_same_job(world, settings, flags, task.traits());
  cpu::fix_parts(settings.shards > 0 ? world.threads() : 0);
  try {
    if (settings.eval_only) {
      evaluate_only(world, task, settings, flags);
      return {};
    }
    Run run(world, task, settings, flags);
    return run_to_the_end(run, settings);
  } catch (const OutOfMemory& error) {
    fail("{}; lower --batch-size ({} the global batch)", error.what(),
         settings.shards > 0 ? "more --shards keep" : "--grad-accum keeps");
  }
}

}  // namespace ringlet
