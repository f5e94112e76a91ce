#include <ringlet/train/evaluation.hpp>

#include <fmt/ranges.h>

#include <algorithm>

#include <ringlet/core/autograd.hpp>
#include <ringlet/core/error.hpp>
#include <ringlet/core/ops.hpp>
#include <ringlet/train/host_values.hpp>
#include <ringlet/train/run_output.hpp>

namespace ringlet {
namespace {

void share_weights(World& world, const Module& model) {
  for (const NamedTensor& entry : model.state()) world.group().broadcast(entry.tensor);
}

// Scripts give one list of flags to training and to --eval alike, so these are no error.
void tell_of_unused_flags(const Flags& flags) {
  const Flags::Words unused = flags.given_among(
      {"Training", "Optimizer", "--save-every", "--save-minutes", "--log-every", "--profile"},
      {"--batch-size", "--global-batch", "--shards"});
  if (unused.empty()) return;
  Console().line(
      fmt::format("Notice: --eval trains nothing, so it does not use {}", fmt::join(unused, ", ")));
}

}  // namespace

Evaluation evaluate(World& world, Task& task, HeldOut set) {
  const auto interrupted = [&] { return world.stop_signal() != 0; };
  Evaluation evaluation;
  std::optional<Score> own;
  task.model().eval();
  try {
    const NoGrad no_grad;
    // A rank that fails early waits for the whole of the others' evaluation, which may outlast --timeout.
    world.take_time(
        [&] { own = set == HeldOut::test ? task.test(interrupted) : task.evaluate(interrupted); });
  } catch (...) {
    evaluation.own_error = std::current_exception();
  }
  task.model().train();

  Metadata share = to_metadata(own.value_or(Score()), "");
  share["confusion"] = own ? own->confusion.to_bytes() : Confusion().to_bytes();
  if (evaluation.own_error) share["failed"] = "yes";
  if (interrupted()) share["interrupted"] = "yes";
  Score score;
  for (const std::string& bytes : world.all_gather(packed(share))) {
    share = unpacked(bytes);
    score += score_from(share, "", "a rank's score");
    score.confusion += Confusion::from_bytes(share["confusion"]);
    evaluation.failed = evaluation.failed || share.contains("failed");
    evaluation.interrupted = evaluation.interrupted || share.contains("interrupted");
  }
  if (score.total > 0 && !evaluation.failed && !evaluation.interrupted) evaluation.score = score;
  return evaluation;
}

void end_with_error(World& world, const std::exception_ptr& own_error) {
  world.group().barrier();
  if (own_error) std::rethrow_exception(own_error);
  world.group().barrier();  // where the other ranks are ended, with that error as the cause
  fail("another rank could not read its data");
}

void load_initial_weights(World& world, Task& task, const std::string& path) {
  std::vector<std::string> notices;
  world.take_time([&] { notices = task.load_initial_weights(path); });
  if (!world.is_main()) return;
  for (const std::string& notice : notices) Console().line(notice);
}

void load_saved_weights(World& world, const Module& model, const std::string& path) {
  const auto load = [&] {
    const TensorFile file = read_tensor_file(path);
    for (const auto& [name, tensor] : model.state()) {
      if (!file.tensors.contains(name)) fail<InputError>("{} has no {}, so it is not this run's", path, name);
      file.tensors.at(name).copy_to(tensor);
    }
  };
  std::string damage;
  try {
    if (world.is_main()) world.take_time(load);
  } catch (const InputError& error) {
    damage = error.what();
  }
  if (damage = world.broadcast(damage); !damage.empty()) fail<InputError>("{}", damage);
  share_weights(world, model);
}

// 0 · x is 0 for every finite x, and NaN for the others. What is not trained may be a mask that holds -∞.
bool has_finite_weights(const Module& model) {
  constexpr int64_t kPiece = 1 << 20;
  Tensor total = Tensor::zeros({});
  for (const auto& [name, tensor] : model.state()) {
    if (tensor.dtype() != DType::f32) continue;
    for (int64_t start = 0; start < tensor.count(); start += kPiece) {
      const Tensor piece = tensor.detach().view(start, {std::min(kPiece, tensor.count() - start)});
      total = total + sum(0 * (tensor.requires_grad() ? piece : relu(piece)));
    }
  }
  return total.item() == 0;
}

void evaluate_only(World& world, Task& task, const TrainSettings& settings, const Flags& flags) {
  const TaskTraits traits = task.traits();
  std::optional<RunOutput> output;
  if (world.is_main() && !settings.out.empty()) output.emplace(settings, traits);
  if (world.is_main()) tell_of_unused_flags(flags);
  load_initial_weights(world, task, settings.init);
  share_weights(world, task.model());

  std::vector<std::pair<HeldOut, Score>> scores;
  for (const HeldOut set : {HeldOut::validation, HeldOut::test}) {
    if (set == HeldOut::test && !traits.has_test_set) continue;
    const Evaluation evaluation = evaluate(world, task, set);
    if (evaluation.failed) end_with_error(world, evaluation.own_error);
    if (!evaluation.score) continue;
    if (world.is_main()) Console().line(task.describe(*evaluation.score, set));
    scores.emplace_back(set, *evaluation.score);
  }
  if (scores.empty()) fail<InputError>("--eval: there is no held-out data to evaluate");
  if (!output) return;
  output->begin(world, flags, {});
  Findings findings;
  for (const auto& [set, score] : scores) {
    output->reporter().evaluated({}, score, set);
    findings.scored[set] = {.score = score};
  }
  output->reporter().done(0, {});
  output->write_report(task, findings);
}

}  // namespace ringlet
