#include <ringlet/train/resume.hpp>

#include <cstdlib>
#include <optional>
#include <set>

#include <ringlet/core/error.hpp>
#include <ringlet/io/json_text.hpp>
#include <ringlet/train/host_values.hpp>
#include <ringlet/train/run_description.hpp>

namespace ringlet {
namespace {

std::string without_quotes(const std::string& json) {
  return json.size() > 2 && json.starts_with('"') ? json.substr(1, json.size() - 2) : json;
}

void compare_settings(const std::string& path, const Metadata& before, const Metadata& now,
                      const Flags& flags, Resumption& resumption) {
  // With another of these, the optimizer's state or the position in the epoch would mean something else.
  std::set<std::string> fixed = {"data", "--optimizer", "--seed", "--no-shuffle"};
  std::set<std::string> quiet = {"--batch-size", "--grad-accum", "--global-batch"};  // "global batch" tells
  for (const Flags::State& flag : flags.states()) {
    if (flag.is_fixed) fixed.insert(flag.name);
    if (flag.is_local) quiet.insert(flag.name);
  }
  for (const auto& [name, value] : now) {
    if (!before.contains(name) || before.at(name) == value) continue;
    if (name == "--init" && flags.given_now(name)) {
      resumption.notices.emplace_back("Notice: the weights come from the checkpoint, and not from --init");
    }
    if (quiet.contains(name)) continue;
    const std::string was = without_quotes(before.at(name)), is = without_quotes(value);
    if (fixed.contains(name)) fail<InputError>("cannot resume {}: its {} is {}, not {}", path, name, was, is);
    if (name == "validation data") {
      resumption.progress.forget_best();
      resumption.notices.emplace_back(
          "Notice: the validation set has changed, so the best score starts afresh");
    } else if (name == "--lr" && !flags.given_now("--lr")) {
      // A program may scale its rate by the ranks, which must not change it in the middle of a run.
      resumption.lr = std::strtod(was.c_str(), nullptr);
    } else {
      resumption.notices.push_back(fmt::format("Notice: {} was {}, and is now {}", name, was, is));
    }
  }
}

using Wholes = std::map<std::string, StoredTensor>;

// One tensor at a time, so that no rank ever holds all of a sharded optimizer's state.
void share_state(World& world, const RunTensors& run, const Wholes& wholes) {
  for (const NamedTensor& entry : run.optimizer.state(run.model)) {
    const Tensor parameter = run.optimizer.parameter_of_share(entry.tensor);
    const Tensor whole = parameter.defined() ? Tensor::zeros(parameter.shape()) : entry.tensor;
    if (wholes.contains(entry.name)) world.take_time([&] { wholes.at(entry.name).copy_to(whole); });
    world.group().broadcast(whole);
    if (parameter.defined()) run.optimizer.take_share(entry.tensor, whole);
  }
}

void share_tensors(World& world, const RunTensors& run, const Wholes& wholes) {
  std::set<std::string> owners;
  for (const auto& [key, tensor] : run.optimizer.state(run.model))
    owners.insert(key.substr(key.find('.') + 1));
  const std::vector<std::string> of_main =
      comm::unpack(world.broadcast(comm::pack({owners.begin(), owners.end()})));
  owners.insert(of_main.begin(), of_main.end());
  for (const auto& [name, parameter] : run.model.named_parameters()) {
    if (owners.contains(name)) run.optimizer.keep_state_for(parameter);
  }
  share_state(world, run, wholes);
  for (const NamedTensor& entry : run.average) world.group().broadcast(entry.tensor);
}

}  // namespace

Metadata record_of(const TrainSettings& settings, const Flags& flags, const TaskTraits& traits, int ranks) {
  // The settings come first, since a program need not have flags for them.
  Metadata course = {{"data", traits.fingerprint},
                     {"validation data", traits.validation_fingerprint},
                     {"global batch", std::to_string(settings.sampling().step_size(ranks))},
                     {"--lr", json_number(settings.lr)},
                     {"--optimizer", json_string(settings.optimizer)},
                     {"--seed", std::to_string(settings.seed)},
                     {"--no-shuffle", settings.shuffle ? "false" : "true"}};
  for (const Flags::State& flag : flags.states()) {
    if (!flag.is_transient) course.emplace(flag.name, flag.json);
  }
  Metadata record = traits.metadata;
  for (const auto& [name, value] : course) record[kSettingPrefix + name] = value;
  for (const auto& [name, words] : given_flags(flags)) record[kGivenPrefix + name] = words;
  return record;
}

Resumption resume(World& world, const std::string& path, const Metadata& record, const Flags& flags,
                  const RunTensors& run) {
  std::optional<Checkpoint> checkpoint;
  if (world.is_main()) world.take_time([&] { checkpoint.emplace(path); });
  Metadata stored = of_rank_0(world, checkpoint ? checkpoint->metadata() : Metadata());

  Resumption resumption{.progress = progress_from(stored, path),
                        .first_format = stored[kFirstFormatKey] == "1" ? 1 : kCheckpointFormat,
                        .has_average = on_any_rank(world, checkpoint && checkpoint->has_average())};
  compare_settings(path, entries_under(stored, kSettingPrefix), entries_under(record, kSettingPrefix), flags,
                   resumption);
  Wholes wholes;
  if (checkpoint) world.take_time([&] { wholes = checkpoint->restore(run); });
  share_tensors(world, run, wholes);
  return resumption;
}

}  // namespace ringlet
