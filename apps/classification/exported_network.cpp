#include <apps/classification/exported_network.hpp>

#include <algorithm>

#include <ringlet/core/error.hpp>
#include <ringlet/data/readers/folders.hpp>
#include <ringlet/train/weights.hpp>

namespace ringlet {

void open_exported(const ClassifierSettings& settings, SavedModel& saved) {
  const std::string& path = settings.model;
  if (path == saved.model && !is_file(path))
    fail<InputError>("{} belongs to the model {}, which is not there; give --model", saved.file.path, path);
  saved.exported = load_exported(path);
  const Shape input = saved.exported->input_shape(), output = saved.exported->output_shape();
  if (input.rank() != 3 || (input[0] != 1 && input[0] != 3) || output.rank() != 1) {
    fail<InputError>(
        "{} turns a sample of {} into {}, but a classifier turns [1 or 3, height, width] into [classes]",
        path, input.str(), output.str());
  }
  if (settings.trains()) {
    saved.exported->require_trainable();
    if (std::ranges::none_of(saved.exported->parameters(), &Tensor::requires_grad))
      fail<InputError>("{} has no parameter that requires a gradient", path);
  }
  saved.channels = static_cast<int>(input[0]);
  const StoredTensor* head = find_weight(saved.file, saved.exported->head() + ".weight");
  if (!settings.trains()) {
    saved.outputs = output[0];
  } else if (head != nullptr && !head->shape.empty()) {
    saved.outputs = head->shape[0];
  }
}

void require_exported_fit(const ModelCard& card, const ExportedModel& model) {
  const Shape input = model.input_shape();
  const ImageSize takes{static_cast<int>(input[0]), static_cast<int>(input[1]), static_cast<int>(input[2])};
  if (takes != card.preprocessing.size) {
    fail<InputError>(
        "{} takes pictures of {}, but these are {}. Export it for that size{}", card.model, takes.str(),
        card.preprocessing.size.str(),
        takes.height == takes.width ? fmt::format(", or give --image-size {}", takes.height) : "");
  }
  if (model.output_shape()[0] != std::ssize(card.classes)) {
    fail<InputError>("{} has {} outputs, but there are {} classes. Export it with a head of that size",
                     card.model, model.output_shape()[0], card.classes.size());
  }
}

}  // namespace ringlet
