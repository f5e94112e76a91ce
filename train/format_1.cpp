#include <ringlet/train/format_1.hpp>

#include <algorithm>
#include <cstring>
#include <filesystem>

#include <ringlet/core/error.hpp>
#include <ringlet/io/json_text.hpp>
#include <ringlet/train/checkpoint.hpp>
#include <ringlet/train/command_line.hpp>
#include <ringlet/train/run_description.hpp>

namespace ringlet {
namespace {

// Under the names of flags, and as JSON.
Metadata settings_of(const TensorFile& checkpoint) {
  Metadata settings;
  for (const auto& [name, value] : entries_under(checkpoint.metadata, kSettingPrefix)) {
    if (name == "schedule" || name == "--optimizer") {
      settings[name == "schedule" ? "--lr-type" : name] = json_string(value);
    } else if (name == "data" || name == "global batch" || name.starts_with("--")) {
      settings[name] = value;
    } else {
      settings["--" + with_dashes(name)] = value;
    }
  }
  const std::optional<RunDescription> run =
      read_run_description(std::filesystem::absolute(checkpoint.path).parent_path());
  if (!run || run->fingerprint != settings["data"]) return settings;
  for (const auto& [name, value] : run->settings) settings.emplace("--" + with_dashes(name), value);
  return settings;
}

std::vector<std::string> trainable_names(const Module& model) {
  const std::vector<NamedTensor> named = model.named_parameters();
  std::vector<std::string> names;
  for (const Tensor& parameter : model.parameters()) {
    if (!parameter.requires_grad()) continue;
    names.push_back(std::ranges::find_if(named, [&](const NamedTensor& entry) {
                      return entry.tensor.is(parameter);
                    })->name);
  }
  return names;
}

StoredTensor scalar(float value) {
  std::vector<std::byte> bytes(sizeof value);
  std::memcpy(bytes.data(), &value, sizeof value);
  return {.read = [bytes] { return bytes; }};
}

}  // namespace

void migrate_metadata(TensorFile& checkpoint) {
  Metadata& metadata = checkpoint.metadata;
  const Metadata settings = settings_of(checkpoint);
  std::erase_if(metadata, [](const auto& entry) { return entry.first.starts_with(kSettingPrefix); });
  for (const auto& [name, value] : settings) metadata[kSettingPrefix + name] = value;

  for (const auto& [name, value] : entries_under(metadata, "ringlet.epoch_")) {
    if (name != "loss_sum" && name != "total") metadata["ringlet.epoch_sum." + name] = value;
  }
  metadata["ringlet.evaluations_since_best"] = metadata["ringlet.board_bytes"] = "0";
  metadata[kFirstFormatKey] = "1";
}

void name_optimizer_state(TensorFile& checkpoint, const Module& model) {
  const std::vector<std::string> names = trainable_names(model);
  const auto require_count = [&](size_t count) {
    if (count == names.size()) return;
    fail<InputError>(
        "{} has optimizer state for {} parameters, but this run trains {}; resume it once with the model and "
        "the frozen layers that it began with",
        checkpoint.path, count, names.size());
  };

  std::map<std::string, StoredTensor>& tensors = checkpoint.tensors;
  for (const char* kind : {"exp_avg", "exp_avg_sq", "momentum_buffer"}) {
    std::vector<StoredTensor> state;
    while (const auto node = tensors.extract(fmt::format("optimizer.{}.{}", kind, state.size()))) {
      state.push_back(node.mapped());
    }
    if (!state.empty()) require_count(state.size());
    for (size_t index = 0; index < state.size(); ++index) {
      tensors[fmt::format("optimizer.{}.{}", kind, names[index])] = state[index];
    }
  }
  if (const auto node = tensors.extract("optimizer.steps")) {
    const std::vector<float> steps = node.mapped().floats();
    require_count(steps.size());
    for (size_t index = 0; index < steps.size(); ++index) {
      tensors["optimizer.step." + names[index]] = scalar(steps[index]);
    }
  }
}

}  // namespace ringlet
