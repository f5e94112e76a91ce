#include <ringlet/train/checkpoint.hpp>

#include <fmt/ranges.h>
#include <libdeflate.h>

#include <algorithm>
#include <charconv>

#include <ringlet/core/backend.hpp>
#include <ringlet/core/error.hpp>

namespace ringlet {
namespace {

constexpr const char* kFormatKey = "ringlet.checkpoint_format";
constexpr const char* kFormat = "1";
constexpr const char* kChecksumKey = "ringlet.checksum";
constexpr std::string_view kSettingPrefix = "ringlet.setting.";

template <class Visit>
void for_each_field(Progress& progress, const Visit& visit) {
  visit("ringlet.step", progress.step);
  visit("ringlet.epoch", progress.epoch);
  visit("ringlet.position", progress.position);
  visit("ringlet.epoch_loss_sum", progress.epoch_so_far.loss_sum);
  visit("ringlet.epoch_total", progress.epoch_so_far.total);
  visit("ringlet.epoch_correct", progress.epoch_so_far.correct);
  visit("ringlet.epoch_correct_top5", progress.epoch_so_far.correct_top5);
  visit("ringlet.best_step", progress.best_step);
  visit("ringlet.best_merit", progress.best_merit);
  visit("ringlet.evaluated_step", progress.evaluated_step);
  visit("ringlet.metrics_bytes", progress.metrics_bytes);
}

// Sorted by name, as a TensorFile holds them.
std::vector<NamedTensor> tensors_of(const Module& model, const Optimizer& optimizer) {
  std::vector<NamedTensor> all;
  for (const auto& [name, tensor] : model.state()) all.push_back({"model." + name, tensor});
  for (const auto& [name, tensor] : optimizer.state(model)) all.push_back({"optimizer." + name, tensor});
  std::ranges::sort(all, {}, &NamedTensor::name);
  return all;
}

// A CRC-32 of the metadata, then of each tensor's name, type, shape and elements.
class Checksum {
 public:
  explicit Checksum(const Metadata& metadata) {
    for (const auto& [key, value] : metadata) {
      if (key != kChecksumKey) add(fmt::format("{}={}\n", key, value));
    }
  }

  void add(const std::string& name, const StoredTensor& tensor) {
    add_heading(name, tensor.type == StoredType::f32, tensor.shape);
    add(tensor.read());
  }

  void add(const std::string& name, const Tensor& tensor) {
    add_heading(name, tensor.dtype() == DType::f32, tensor.shape().sizes());
    if (tensor.shape().is_permuted()) return add(tensor.values());
    // In pieces, so that a large tensor is not held twice.
    std::vector<std::byte> piece;
    for (size_t done = 0; done < tensor.bytes(); done += piece.size()) {
      piece.resize(std::min<size_t>(tensor.bytes() - done, 1 << 20));
      backend().download(piece.data(), static_cast<const std::byte*>(tensor.raw_data()) + done, piece.size());
      add(piece);
    }
  }

  std::string text() const { return fmt::format("crc32:{:08x}", value_); }

 private:
  void add_heading(const std::string& name, bool is_float, std::span<const int64_t> sizes) {
    add(fmt::format("{} {} {}\n", name, is_float ? "float" : "integer", fmt::join(sizes, ",")));
  }

  template <class Elements>
  void add(const Elements& elements) {
    const auto bytes = std::as_bytes(std::span(elements));
    if (!bytes.empty()) value_ = libdeflate_crc32(value_, bytes.data(), bytes.size());
  }

  uint32_t value_ = 0;
};

}  // namespace

bool is_checkpoint(const std::string& path) { return read_tensor_file(path).metadata.contains(kFormatKey); }

void save_checkpoint(const std::string& path, const Module& model, const Optimizer& optimizer,
                     Progress progress, const Metadata& settings, Metadata metadata) {
  metadata[kFormatKey] = kFormat;
  metadata["format"] = "pt";
  for_each_field(progress, [&](const char* key, auto value) { metadata[key] = fmt::format("{}", value); });
  for (const auto& [name, value] : settings) metadata[std::string(kSettingPrefix) + name] = value;

  const std::vector<NamedTensor> tensors = tensors_of(model, optimizer);
  Checksum checksum(metadata);
  for (const auto& [name, tensor] : tensors) checksum.add(name, tensor);
  metadata[kChecksumKey] = checksum.text();
  write_safetensors(path, tensors, metadata);
}

Checkpoint::Checkpoint(const std::string& path) : file_(read_tensor_file(path)) {
  const auto format = file_.metadata.find(kFormatKey);
  if (format == file_.metadata.end()) {
    fail<InputError>("{} is damaged, or is no checkpoint: it names no format", path);
  }
  if (format->second != kFormat) {
    fail<InputError>("{} has checkpoint format {}, but this Ringlet reads format {}", path, format->second,
                     kFormat);
  }
  Checksum checksum(file_.metadata);
  for (const auto& [name, tensor] : file_.tensors) checksum.add(name, tensor);
  if (checksum.text() != file_.metadata[kChecksumKey]) {
    fail<InputError>("{} is damaged: its content does not match its checksum", path);
  }
}

Progress Checkpoint::progress() const {
  Progress progress;
  for_each_field(progress, [&](const char* key, auto& value) {
    const std::string text = file_.metadata.contains(key) ? file_.metadata.at(key) : "";
    if (std::from_chars(text.data(), text.data() + text.size(), value).ec != std::errc()) {
      fail<InputError>("{} is damaged: it has no number for {}", file_.path, key);
    }
  });
  return progress;
}

Metadata Checkpoint::settings() const {
  Metadata settings;
  for (const auto& [key, value] : file_.metadata) {
    if (key.starts_with(kSettingPrefix)) settings[key.substr(kSettingPrefix.size())] = value;
  }
  return settings;
}

void Checkpoint::restore(const Module& model, const Optimizer& optimizer) const {
  const std::vector<NamedTensor> tensors = tensors_of(model, optimizer);
  const char* advice = "resume with the flags that started the run (its run.json lists them)";
  for (const auto& [name, tensor] : tensors) {
    const auto stored = file_.tensors.find(name);
    if (stored == file_.tensors.end()) fail<InputError>("{} has no {}; {}", file_.path, name, advice);
    if (!std::ranges::equal(stored->second.shape, tensor.shape().sizes())) {
      fail<InputError>("{} has {} [{}], but this run has {}; {}", file_.path, name,
                       fmt::join(stored->second.shape, ", "), tensor.shape().str(), advice);
    }
  }
  for (const auto& [name, stored] : file_.tensors) {
    if (!std::ranges::binary_search(tensors, name, {}, &NamedTensor::name)) {
      fail<InputError>("{} has {}, which this run lacks; {}", file_.path, name, advice);
    }
  }
  for (const auto& [name, tensor] : tensors) file_.tensors.at(name).copy_to(tensor);
}

}  // namespace ringlet
