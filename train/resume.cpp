#include <ringlet/train/resume.hpp>

#include <cstdlib>

#include <ringlet/core/error.hpp>
#include <ringlet/train/plain_values.hpp>

namespace ringlet {
namespace {

// With another of these, the optimizer's state or the position in the epoch would mean something else.
bool must_stay(const std::string& setting) {
  return setting == "--optimizer" || setting == "--seed" || setting == "--no-shuffle" || setting == "data";
}

}  // namespace

Metadata course_settings(const TrainSettings& settings, const Flags& flags, const TaskTraits& traits,
                         int ranks) {
  const auto text = [](auto value) { return fmt::format("{}", value); };
  Metadata course = {{"data", traits.fingerprint},
                     {"global batch", text(settings.batch_size * settings.grad_accum * ranks)},
                     {"schedule", settings.schedule},
                     {"--warmup", text(settings.warmup)},
                     {"--epochs", text(settings.epochs)},
                     {"--optimizer", settings.optimizer},
                     {"--lr", text(settings.lr)},
                     {"--momentum", text(settings.momentum)},
                     {"--wd", text(settings.weight_decay)},
                     {"--clip", text(settings.clip)},
                     {"--seed", text(settings.seed)},
                     {"--no-shuffle", text(!settings.shuffle)}};
  // Not every program has these.
  const Metadata values = flags.values();
  for (const char* name : {"precision", "dropout", "sync_bn", "no_augment"}) {
    if (values.contains(name)) course[name] = values.at(name);
  }
  return course;
}

Resumption resume(World& world, const std::string& path, const Metadata& settings, bool lr_given,
                  const Module& model, Optimizer& optimizer) {
  Resumption resumption{.lr = optimizer.lr()};
  const auto load = [&] {
    const Checkpoint checkpoint(path);
    Metadata before = checkpoint.settings();
    for (const auto& [name, now] : settings) {
      if (!before.contains(name) || before[name] == now) continue;
      if (must_stay(name)) {
        fail<InputError>("cannot resume {}: its {} is {}, not {}", path, name, before[name], now);
      }
      // A default rate may depend on the number of ranks, and must not change with it in the middle of a run.
      if (name == "--lr" && !lr_given) {
        resumption.lr = std::strtod(before[name].c_str(), nullptr);
      } else {
        resumption.notices.push_back(
            fmt::format("Notice: {} was {}, and is now {}", name, before[name], now));
      }
    }
    resumption.progress = checkpoint.progress();
    checkpoint.restore(model, optimizer);
  };
  if (world.is_main()) world.take_time(load);

  resumption.progress = value_of_rank_0(world, resumption.progress);
  resumption.lr = value_of_rank_0(world, resumption.lr);
  for (const NamedTensor& entry : optimizer.state(model)) world.group().broadcast(entry.tensor);
  return resumption;
}

}  // namespace ringlet
