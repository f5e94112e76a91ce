#include <ringlet/train/checkpoint.hpp>

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include <ringlet/core/error.hpp>
#include <ringlet/train/format_1.hpp>

namespace ringlet {
namespace {

const std::string kModel = "model.", kOptimizer = "optimizer.", kAverage = "model_ema.";
constexpr const char* kAdvice = "resume with the flags that started the run (its run.json lists them)";

// A parameter stands in for state of which this rank has only a share.
bool stands_in(const NamedTensor& entry, const RunTensors& run) {
  return run.optimizer.is_sharded() && entry.name.starts_with(kOptimizer) &&
         std::ranges::any_of(run.model.parameters(),
                             [&](const Tensor& each) { return each.is(entry.tensor); });
}

std::vector<NamedTensor> tensors_of(const RunTensors& run) {
  std::vector<NamedTensor> all;
  for (const auto& [name, tensor] : run.model.state()) all.push_back({kModel + name, tensor});
  for (const auto& [name, tensor] : run.optimizer.state(run.model)) {
    const Tensor parameter = run.optimizer.parameter_of_share(tensor);
    all.push_back({kOptimizer + name, parameter.defined() ? parameter : tensor});
  }
  for (const auto& [name, tensor] : run.average) all.push_back({kAverage + name, tensor});
  std::ranges::sort(all, {}, &NamedTensor::name);
  return all;
}

// A parameter that is frozen for now must not lose what the optimizer knew of it.
void make_room_for_state(const TensorFile& file, const RunTensors& run) {
  std::set<std::string> owners;
  for (const auto& [key, stored] : file.tensors) {
    if (key.starts_with(kOptimizer)) owners.insert(key.substr(key.find('.', kOptimizer.size()) + 1));
  }
  for (const auto& [name, parameter] : run.model.named_parameters()) {
    if (owners.contains(name)) run.optimizer.keep_state_for(parameter);
  }
}

void require_fit(const TensorFile& file, const std::vector<NamedTensor>& tensors) {
  for (const auto& [name, tensor] : tensors) {
    const auto stored = file.tensors.find(name);
    if (stored == file.tensors.end()) {
      if (name.starts_with(kModel)) fail<InputError>("{} has no {}; {}", file.path, name, kAdvice);
    } else if (!std::ranges::equal(stored->second.shape, tensor.shape().sizes())) {
      fail<InputError>("{} has {} [{}], but this run has {}; {}", file.path, name,
                       fmt::join(stored->second.shape, ", "), tensor.shape().str(), kAdvice);
    }
  }
  for (const auto& [name, stored] : file.tensors) {
    if (name.starts_with(kModel) && !std::ranges::binary_search(tensors, name, {}, &NamedTensor::name)) {
      fail<InputError>("{} has {}, which this run lacks; {}", file.path, name, kAdvice);
    }
  }
}

}  // namespace

bool is_checkpoint(const std::string& path) { return read_tensor_file(path).metadata.contains(kFormatKey); }

void save_checkpoint(const std::string& path, const RunTensors& run, const Progress& progress,
                     Metadata metadata, const std::function<Tensor(const std::string&)>& gather) {
  for (const auto& [key, value] : to_metadata(progress)) metadata[key] = value;
  metadata[kFormatKey] = std::to_string(kCheckpointFormat);
  metadata.emplace(kFirstFormatKey, metadata[kFormatKey]);
  metadata["format"] = "pt";
  const auto fetch = [&](const NamedTensor& entry) {
    return stands_in(entry, run) ? gather(entry.name.substr(kOptimizer.size())) : entry.tensor;
  };
  write_safetensors(path, tensors_of(run), metadata, fetch);
}

Checkpoint::Checkpoint(const std::string& path) : file_(read_tensor_file(path)) {
  const auto format = file_.metadata.find(kFormatKey);
  if (format == file_.metadata.end()) {
    fail<InputError>("{} is damaged, or is no checkpoint: it names no format", path);
  }
  if (format->second != "1" && format->second != std::to_string(kCheckpointFormat)) {
    fail<InputError>("{} has checkpoint format {}, but this Ringlet reads formats up to {}", path,
                     format->second, kCheckpointFormat);
  }
  format_ = std::stoi(format->second);
  if (format_ == 1) migrate_metadata(file_);
}

bool Checkpoint::has_average() const {
  return std::ranges::any_of(file_.tensors,
                             [](const auto& entry) { return entry.first.starts_with(kAverage); });
}

std::map<std::string, StoredTensor> Checkpoint::restore(const RunTensors& run) const {
  TensorFile file = file_;
  if (format_ == 1) name_optimizer_state(file, run.model);
  make_room_for_state(file, run);
  const std::vector<NamedTensor> tensors = tensors_of(run);
  require_fit(file, tensors);
  std::map<std::string, StoredTensor> wholes;
  for (const NamedTensor& entry : tensors) {
    const auto stored = file.tensors.find(entry.name);
    if (stored == file.tensors.end()) continue;
    if (stands_in(entry, run)) {
      wholes.emplace(entry.name.substr(kOptimizer.size()), stored->second);
    } else {
      stored->second.copy_to(entry.tensor);
    }
  }
  return wholes;
}

}  // namespace ringlet
