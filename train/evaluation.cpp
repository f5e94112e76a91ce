#include <ringlet/train/evaluation.hpp>

#include <algorithm>
#include <exception>

#include <ringlet/core/autograd.hpp>
#include <ringlet/core/error.hpp>
#include <ringlet/train/plain_values.hpp>
#include <ringlet/train/report/reporter.hpp>
#include <ringlet/train/run_folder.hpp>

namespace ringlet {
namespace {

// One rank's part of an evaluation.
struct RankScore {
  Score score;
  bool interrupted = false, failed = false;
};

// An error on one rank ends all of them at once, so it is held back until rank 0 has saved.
[[noreturn]] void end_with(World& world, const std::exception_ptr& own_error) {
  world.group().barrier();
  if (own_error) std::rethrow_exception(own_error);
  world.group().barrier();  // where the other ranks are ended, with that error as the cause
  fail("the evaluation failed on another rank");
}

}  // namespace

Evaluation evaluate(World& world, Task& task, const std::function<void()>& rescue) {
  const auto interrupted = [&] { return world.stop_signal() != 0; };
  Score own;
  std::exception_ptr error;
  task.model().eval();
  try {
    const NoGrad no_grad;
    // A rank that fails early waits for the whole of the others' evaluation, which may outlast --timeout.
    world.take_time([&] { own = task.evaluate(interrupted).value_or(Score()); });
  } catch (...) {
    if (!rescue) throw;
    error = std::current_exception();
  }
  task.model().train();

  const std::vector<RankScore> shares =
      values_of_all_ranks(world, RankScore{own, interrupted(), error != nullptr});
  if (std::ranges::any_of(shares, &RankScore::failed)) {
    rescue();
    end_with(world, error);
  }
  if (std::ranges::any_of(shares, &RankScore::interrupted)) return {.interrupted = true};
  Score score;
  for (const RankScore& share : shares) score += share.score;
  return {score.total > 0 ? std::optional(score) : std::nullopt};
}

void load_initial_weights(World& world, Task& task, const std::string& path) {
  std::vector<std::string> notices;
  world.take_time([&] { notices = task.load_initial_weights(path); });
  if (!world.is_main()) return;
  for (const std::string& notice : notices) Console().line(notice);
}

void evaluate_only(World& world, Task& task, const TrainSettings& settings, const Flags& flags) {
  const TaskTraits traits = task.traits();
  std::optional<RunFolder> folder;
  if (world.is_main() && !settings.out.empty()) folder.emplace(settings.out, false);
  load_initial_weights(world, task, settings.init);
  for (const NamedTensor& entry : task.model().state()) world.group().broadcast(entry.tensor);
  const std::optional<Score> score = evaluate(world, task).score;
  if (!score) fail<InputError>("--eval: there is no held-out data to evaluate");
  if (folder) {
    folder->describe_run(world, flags.values(), traits);
    Reporter reporter(folder->path(), settings, traits, {});
    reporter.evaluated({}, *score);
    reporter.done(0, {});
  } else if (world.is_main()) {
    Console().line(describe_score(*score, traits));
  }
}

}  // namespace ringlet
