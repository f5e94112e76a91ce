#include <ringlet/train/evaluation.hpp>

#include <ringlet/core/autograd.hpp>
#include <ringlet/core/error.hpp>
#include <ringlet/train/plain_values.hpp>
#include <ringlet/train/report/reporter.hpp>
#include <ringlet/train/run_folder.hpp>

namespace ringlet {

Evaluation evaluate(World& world, Task& task) {
  struct Share {
    Score score;
    bool interrupted;
  };
  const auto interrupted = [&] { return world.stop_signal() != 0; };
  const NoGrad no_grad;
  task.model().eval();
  const Score own = task.evaluate(interrupted).value_or(Score());
  task.model().train();

  Score score;
  for (const Share& share : values_of_all_ranks(world, Share{own, interrupted()})) {
    if (share.interrupted) return {.interrupted = true};
    score += share.score;
  }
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
