#include <ringlet/train/earlier_run.hpp>

#include <cstdlib>
#include <filesystem>

#include <ringlet/core/error.hpp>
#include <ringlet/train/checkpoint.hpp>
#include <ringlet/train/host_values.hpp>
#include <ringlet/train/run_description.hpp>
#include <ringlet/train/run_folder.hpp>

namespace ringlet {
namespace {

int64_t positive_number(const EarlierRun& run, const std::string& key) {
  const int64_t number =
      run.metadata.contains(key) ? std::strtoll(run.metadata.at(key).c_str(), nullptr, 10) : 0;
  if (number < 1) fail<InputError>("{} is damaged: it has no number for {}", run.checkpoint, key);
  return number;
}

void adopt(const std::string& checkpoint, const Metadata& metadata, TrainSettings& settings, Flags& flags) {
  EarlierRun run{checkpoint, metadata};
  run.first_format = static_cast<int>(positive_number(run, kFirstFormatKey));
  try {
    flags.inherit(words_of(entries_under(metadata, kSettingPrefix)),
                  words_of(entries_under(metadata, kGivenPrefix)));
  } catch (const InputError& error) {
    fail<InputError>("cannot take the flags of {}: {}", checkpoint, error.what());
  }
  settings.earlier = std::move(run);
}

// A run that was killed before its first checkpoint has decided nothing, but it was given flags.
Metadata flags_of_unsaved_run(const TrainSettings& settings) {
  if (!settings.resume || settings.out.empty() || settings.earlier) return {};
  return read_run_description(settings.out).value_or(RunDescription()).given;
}

}  // namespace

std::string checkpoint_to_resume(const TrainSettings& settings) {
  const std::string own = settings.out + "/" + kCheckpointName;
  std::error_code error;
  return settings.resume && !settings.out.empty() && std::filesystem::exists(own, error)
             ? own
             : settings.resume_from;
}

void recall_run(TrainSettings& settings, Flags& flags) {
  if (settings.eval_only) return;
  const std::string checkpoint = checkpoint_to_resume(settings);
  if (checkpoint.empty()) return flags.inherit({}, words_of(flags_of_unsaved_run(settings)));
  adopt(checkpoint, Checkpoint(checkpoint).metadata(), settings, flags);
}

void share_earlier_run(World& world, TrainSettings& settings, Flags& flags) {
  // A program may have set `resume_from` after parsing.
  if (world.is_main() && !settings.earlier && !settings.resume_from.empty()) {
    world.take_time([&] { recall_run(settings, flags); });
  }
  const std::string own_checkpoint = settings.earlier ? settings.earlier->checkpoint : "";
  const Metadata own = settings.earlier ? settings.earlier->metadata : flags_of_unsaved_run(settings);
  const std::string checkpoint = world.broadcast(own_checkpoint);
  const Metadata metadata = of_rank_0(world, own);
  if (metadata == own) return;
  settings.earlier.reset();
  if (checkpoint.empty()) return flags.inherit({}, words_of(metadata));
  adopt(checkpoint, metadata, settings, flags);
}

int64_t global_batch_of(const EarlierRun& run) {
  return positive_number(run, std::string(kSettingPrefix) + "global batch");
}

}  // namespace ringlet
