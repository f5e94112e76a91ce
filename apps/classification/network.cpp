#include <apps/classification/network.hpp>

#include <fmt/format.h>

#include <algorithm>

#include <apps/classification/exported_network.hpp>
#include <ringlet/core/backend.hpp>
#include <ringlet/core/error.hpp>
#include <ringlet/core/memory_limit.hpp>

namespace ringlet {
namespace {

std::string advice_on_model(const std::string& name, const SavedModel& saved) {
  return saved.model.empty() || saved.model == name ? "" : fmt::format("; it fits --model {}", saved.model);
}

void require_bytes(double bytes, const std::string& what) {
  if (backend().device() != Device::cuda) return require_memory(bytes, what);
  if (const auto free = static_cast<double>(backend().available_bytes()); bytes > free) {
    fail<InputError>("{} needs {} of the GPU's memory, but only {} is free", what, size_text(bytes),
                     size_text(free));
  }
}

}  // namespace

void require_fit(const ModelCard& card, const ClassifierSettings& settings, const SavedModel& saved,
                 int64_t samples) {
  if (saved.exported) return require_exported_fit(card, *saved.exported);
  const ImageModelKind& kind = image_model_kind(card.model);
  const ImageModelShape shape = card.shape();
  const std::string input = card.preprocessing.size.str();
  const bool size_is_saved =
      saved.preprocessing && !settings.image_size && (!settings.trains() || kind.flat != nullptr);
  const std::string cause = size_is_saved ? "as " + saved.preprocessing_source + " says" : "see --image-size";

  // The other layers have a fixed size, which is small.
  double parameters = 0;
  if (kind.flat != nullptr) {
    const int64_t inputs = kind.flat_inputs(shape),
                  outputs = kind.flat_outputs > 0 ? kind.flat_outputs : shape.classes;
    const std::string name = std::string(kind.flat) + ".weight";
    const StoredTensor* weight = find_weight(saved.file, name);
    if (weight != nullptr && weight->shape.size() == 2 && weight->shape[1] != inputs) {
      fail<InputError>("{}: '{}' has shape [{}], but the model needs [{}, {}] for {} ({}){}", saved.file.path,
                       name, fmt::join(weight->shape, ", "), outputs, inputs, input, cause,
                       advice_on_model(card.model, saved));
    }
    parameters = static_cast<double>(inputs) * static_cast<double>(outputs);
  }
  const TrainSettings& train = settings.train;
  const int moments = train.optimizer == "sgd" ? int{train.momentum > 0} : 2;
  const double model_bytes = parameters * sizeof(float) * (settings.trains() ? 2 + moments : 1);
  const std::string model = fmt::format("the model {} for {} ({})", card.model, input, cause);
  require_bytes(model_bytes, model);

  const int64_t rows = std::min(train.batch_size, samples);
  const int floats = settings.trains() && train.freeze.empty() ? kind.kept_floats : kind.widest_floats;
  const auto each =
      static_cast<double>(shape.height * shape.width * (shape.channels + floats) + shape.classes);
  require_bytes(model_bytes + static_cast<double>(rows) * each * sizeof(float),
                fmt::format("a batch of {} (--batch-size) in {}", rows, model));
}

std::shared_ptr<Module> make_network(const ModelCard& card, const SavedModel& saved) {
  if (saved.exported) return saved.exported;
  return make_image_model(card.model, card.shape());
}

std::string head_of(const std::string& name, const SavedModel& saved) {
  return saved.exported ? saved.exported->head() : image_model_kind(name).head;
}

std::vector<std::string> load_saved(Module& model, const std::string& name, const SavedModel& saved,
                                    const LoadOptions& options) {
  if (saved.exported && saved.file.path == name) return {};
  try {
    return load_weights(model, saved.file, options);
  } catch (const InputError& error) {
    fail<InputError>("{}{}", error.what(), advice_on_model(name, saved));
  }
}

}  // namespace ringlet
