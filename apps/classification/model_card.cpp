#include <apps/classification/model_card.hpp>

#include <algorithm>
#include <cmath>

#include <nlohmann/json.hpp>

#include <ringlet/core/error.hpp>

namespace ringlet {
namespace {

using Json = nlohmann::json;

constexpr int kLongestSide = 1 << 14;
constexpr int64_t kMostClasses = 1 << 20;

std::string text_of(const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); }

// 0.485 and not 0.48500001430511475.
Json short_numbers(const std::array<float, 3>& values) {
  return Json::parse(fmt::format("[{}, {}, {}]", values[0], values[1], values[2]));
}

bool is_usable(const ModelCard& card) {
  const auto& [size, shorter_side, mean, deviation, interpolation] = card.preprocessing;
  const auto is_side = [](int side) { return side >= 1 && side <= kLongestSide; };
  return !card.classes.empty() && (size.channels == 1 || size.channels == 3) && is_side(size.height) &&
         is_side(size.width) && (shorter_side == 0 || is_side(shorter_side)) &&
         std::ranges::all_of(deviation, [](float value) { return std::isnormal(value); });
}

std::optional<ModelCard> read_card(TensorFile& file) {
  Metadata& metadata = file.metadata;
  if (!metadata.contains("preprocessing") || !metadata.contains("classes")) return std::nullopt;
  try {
    const Json steps = Json::parse(metadata["preprocessing"]);
    ModelCard card{.model = metadata["model"],
                   .classes = Json::parse(metadata["classes"]),
                   .preprocessing = {{steps.at("channels"), steps.at("height"), steps.at("width")},
                                     steps.at("shorter_side"),
                                     steps.at("mean"),
                                     steps.at("std")},
                   .trained_on = metadata["trained_on"]};
    if (is_usable(card)) return card;
    fail<InputError>("{}: its saved classes or preprocessing are out of range", file.path);
  } catch (const Json::exception& error) {
    fail<InputError>("{}: its saved classes or preprocessing are damaged ({})", file.path, error.what());
  }
}

// A tensor's size, or 0. Its name may have any prefix; the shortest is that of the outermost layer.
int64_t size_in(const TensorFile& file, std::initializer_list<std::string> names, size_t dimension) {
  for (const std::string& name : names) {
    const std::string* shortest = nullptr;
    for (const auto& [key, tensor] : file.tensors) {
      if (!("." + key).ends_with("." + name) || tensor.shape.size() <= dimension) continue;
      if (shortest == nullptr || key.size() < shortest->size()) shortest = &key;
    }
    if (shortest != nullptr) return file.tensors.at(*shortest).shape[dimension];
  }
  return 0;
}

}  // namespace

ImageModelShape ModelCard::shape() const {
  const ImageSize& size = preprocessing.size;
  return {size.channels, size.height, size.width, std::ssize(classes)};
}

Metadata ModelCard::to_metadata() const {
  const Json steps = {
      {"channels", preprocessing.size.channels},   {"height", preprocessing.size.height},
      {"width", preprocessing.size.width},         {"shorter_side", preprocessing.shorter_side},
      {"mean", short_numbers(preprocessing.mean)}, {"std", short_numbers(preprocessing.deviation)}};
  return {{"model", model},
          {"classes", text_of(classes)},
          {"preprocessing", text_of(steps)},
          {"trained_on", trained_on},
          {"corrections", text_of(corrections)}};
}

SavedModel inspect_weights(const std::string& path) {
  TensorFile file = read_tensor_file(path);
  if (const std::optional<ModelCard> card = read_card(file)) {
    return {card, card->preprocessing.size.channels, card->classes};
  }
  SavedModel saved;
  const int64_t channels = size_in(file, {"conv1.0.weight", "conv1.weight"}, 1);
  if (channels == 1 || channels == 3) saved.channels = static_cast<int>(channels);
  const int64_t outputs = size_in(file, {"classifier.0.weight", "fc2.weight", "fc.weight"}, 0);
  for (int64_t output = 0; output < std::min(outputs, kMostClasses); ++output) {
    saved.classes.push_back(std::to_string(output));
  }
  return saved;
}

}  // namespace ringlet
