#include <apps/classification/saved_model.hpp>

#include <fmt/format.h>

#include <ringlet/core/error.hpp>
#include <ringlet/data/readers/folders.hpp>
#include <ringlet/io/hub_cache.hpp>
#include <ringlet/train/weights.hpp>

namespace ringlet {
namespace {

constexpr int64_t kMostClasses = 1 << 20;

// The one with a usual name, or else all that could be weights.
std::vector<std::string> weights_in(const Path& folder) {
  for (const char* name : {"best.safetensors", "model.safetensors", "pytorch_model.bin"}) {
    if (is_file(folder / name)) return {folder / name};
  }
  std::vector<std::string> found;
  if (!is_folder(folder)) return found;
  for (const std::string& name : list_folder(folder).files) {
    for (const char* ending : {".safetensors", ".pth", ".pt", ".bin", ".ckpt", ".pth.tar"}) {
      if (name.ends_with(ending)) found.push_back(folder / name);
    }
  }
  return found;
}

std::string find_weights(const std::string& init) {
  std::error_code ignored;
  if (!is_folder(init) && std::filesystem::exists(init, ignored)) return init;
  const auto are_in = [](const Path& folder) { return !weights_in(folder).empty(); };
  const std::string folder = find_model_folder(init, {{"*.json", "model.safetensors"}, are_in});
  const std::vector<std::string> found = weights_in(folder);
  if (found.empty()) fail<InputError>("{} holds no weights, such as model.safetensors", folder);
  if (found.size() == 1) return found.front();
  fail<InputError>("{} holds several files of weights. Give one of them:\n  {}", folder,
                   fmt::join(found, "\n  "));
}

// Of a layer's weight, or 0.
int64_t size_in(const TensorFile& file, const char* layer, size_t dimension) {
  const StoredTensor* weight = layer == nullptr ? nullptr : find_weight(file, std::string(layer) + ".weight");
  return weight != nullptr && weight->shape.size() >= 2 ? weight->shape[dimension] : 0;
}

const ImageModelKind* kind_that_fits(const TensorFile& file) {
  for (const ImageModelKind& kind : image_model_kinds()) {
    const int64_t size = size_in(file, kind.telltale, 0);
    if (size == 0 || (kind.telltale_size != 0 && size != kind.telltale_size)) continue;
    // Many networks end in a layer named as the linear model's only one.
    const bool has_stem = size_in(file, "conv1", 0) > 0;
    if (kind.stem != nullptr || !has_stem) return &kind;
  }
  return nullptr;
}

void follow_card(SavedModel& saved, const ModelCard& card) {
  saved.channels = card.preprocessing.size.channels;
  saved.classes = card.classes;
  saved.preprocessing = card.preprocessing;
  saved.preprocessing_source = saved.file.path;
  if (saved.model.empty()) saved.model = card.model;
}

void check_card(const SavedModel& saved, const ModelCard& card) {
  const std::string& path = saved.file.path;
  if (saved.outputs != 0 && saved.outputs != std::ssize(card.classes)) {
    fail<InputError>("{} names {} classes, but its head has {} outputs", path, card.classes.size(),
                     saved.outputs);
  }
  if (saved.channels != 0 && saved.channels != card.preprocessing.size.channels) {
    fail<InputError>("{}: its saved preprocessing gives {} channels, but its first layer takes {}", path,
                     card.preprocessing.size.channels, saved.channels);
  }
  if (!card.model.empty() && !saved.model.empty() && card.model != saved.model) {
    fail<InputError>("{} names the model {}, but holds the weights of {}", path, card.model, saved.model);
  }
}

void recognise_built_in(SavedModel& saved, const std::string& model) {
  const TensorFile& file = saved.file;
  if (const ImageModelKind* fitting = kind_that_fits(file)) saved.model = fitting->name;
  const ImageModelKind& kind = image_model_kind(saved.model.empty() ? model : saved.model);
  const int64_t channels = size_in(file, kind.stem, 1);
  if (channels == 1 || channels == 3) saved.channels = static_cast<int>(channels);
  saved.outputs = size_in(file, kind.head, 0);
  if (saved.outputs > kMostClasses) {
    fail<InputError>("{}: its head has {} outputs, and the limit is {}", file.path, saved.outputs,
                     kMostClasses);
  }
}

}  // namespace

SavedModel inspect_weights(const std::string& init, const std::string& model) {
  if (is_exported(model) && init == model) return {{.path = init}};
  SavedModel saved{read_tensor_file(find_weights(init))};
  saved.card = read_card(saved.file.metadata, saved.file.path);
  // An exported model may have the tensor names of a built-in one, and yet compute something else.
  if (!is_exported(model) && !(saved.card && is_exported(saved.card->model)))
    recognise_built_in(saved, model);
  if (saved.card) {
    check_card(saved, *saved.card);
    follow_card(saved, *saved.card);
  }
  read_files_beside(saved);
  return saved;
}

SavedModel inspect_checkpoint(const Metadata& metadata, const std::string& path) {
  SavedModel saved{{.path = path}, read_card(metadata, path)};
  if (!saved.card) fail<InputError>("cannot resume {}: it is not the checkpoint of a classifier", path);
  follow_card(saved, *saved.card);
  read_files_beside(saved);
  return saved;
}

}  // namespace ringlet
