#include <apps/classification/model_card.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include <apps/classification/checked_json.hpp>
#include <ringlet/core/printable.hpp>

namespace ringlet {
namespace {

constexpr int kKeyDigits = kContentKeyBits / 4;

std::string text_of(const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); }

// 0.485 and not 0.48500001430511475.
Json short_numbers(const std::array<float, 3>& values) {
  return Json::parse(fmt::format("[{}]", fmt::join(values, ",")));
}

// The keys are long, so they lie beside the JSON.
std::string name_of_keys(size_t set) { return fmt::format("trained_keys.{}", set); }

std::string text_of_keys(const std::vector<ContentKey>& keys) {
  std::string text;
  for (const ContentKey key : keys) fmt::format_to(std::back_inserter(text), "{:0{}x}", key, kKeyDigits);
  return text;
}

std::vector<ContentKey> keys_of(const std::string& text) {
  std::vector<ContentKey> keys(text.size() / kKeyDigits);
  const char* next = text.data();
  for (ContentKey& key : keys) next = std::from_chars(next, next + kKeyDigits, key, 16).ptr;
  if (next != text.data() + text.size() || !std::ranges::is_sorted(keys)) {
    fail<InputError>("the list of trained samples is damaged");
  }
  return keys;
}

Preprocessing preprocessing_of(const Json& steps) {
  const std::string interpolation = steps.value("interpolation", "bilinear");
  if (interpolation != "bilinear" && interpolation != "bicubic") {
    fail<InputError>("interpolation is {}, not bilinear or bicubic", shown(interpolation));
  }
  const int channels = side_of(steps.at("channels"), "channels");
  if (channels != 1 && channels != 3) fail<InputError>("channels is {}, not 1 or 3", channels);
  return {{channels, side_of(steps.at("height"), "height"), side_of(steps.at("width"), "width")},
          side_of(steps.at("shorter_side"), "shorter_side", 0),
          mean_of(steps.at("mean"), "mean"),
          deviation_of(steps.at("std"), "std"),
          interpolation == "bicubic" ? Interpolation::bicubic : Interpolation::bilinear};
}

class CardReader {
 public:
  CardReader(const Metadata& metadata, const std::string& path) : metadata_(metadata), path_(path) {}

  ModelCard read() {
    card_.model = text("model");
    card_.trained_on = text("trained_on");
    if (!card_.model.empty() && !is_exported(card_.model))
      naming_errors(path_, [&] { image_model_kind(card_.model); });
    field("classes", [&](const Json& names) {
      names.get_to(card_.classes);
      if (card_.classes.empty()) fail<InputError>("there are none");
    });
    field("preprocessing", [&](const Json& steps) { card_.preprocessing = preprocessing_of(steps); });
    if (metadata_.contains("corrections")) {
      field("corrections", [&](const Json& sentences) { sentences.get_to(card_.corrections); });
    }
    if (metadata_.contains("reading")) {
      read_decisions();
    } else {
      assume_format_1();
    }
    return std::move(card_);
  }

 private:
  std::string text(const std::string& key) const { return metadata_.contains(key) ? metadata_.at(key) : ""; }

  template <class Read>
  void field(const char* key, const Read& read) const {
    naming_errors(fmt::format("{}: its saved {}", path_, key), [&] { read(Json::parse(text(key))); });
  }

  void read_decisions() {
    card_.reading = ReadingRules::from_json(text("reading"), path_);
    field("split", [&](const Json& split) {
      card_.split = {split.at("by_position").get<bool>(), number_of(split.at("fraction"), "fraction", 0, 1)};
      for (const Json& set : split.at("trained")) {
        card_.trained.push_back({keys_of(text(name_of_keys(card_.trained.size()))),
                                 set.at("complete").get<bool>(),
                                 number_of(set.at("held_out"), "held_out", 0, 1)});
      }
    });
    field("augmentation", [&](const Json& steps) {
      card_.augmentation = {steps.at("resized_crop").get<bool>(), side_of(steps.at("shift"), "shift", 0),
                            steps.at("flip").get<bool>()};
    });
  }

  void assume_format_1() {
    card_.reading = ReadingRules::of_format_1(card_.corrections);
    card_.split.by_position = true;
    // This is image_ddp's rule. mnist_ddp never augmented.
    if (text("ringlet.setting.no_augment") == "true") return;
    const bool resizes = !card_.preprocessing.fits(card_.preprocessing.size);
    card_.augmentation = {.resized_crop = resizes, .shift = resizes ? 0 : 4, .flip = true};
  }

  const Metadata& metadata_;
  const std::string& path_;
  ModelCard card_;
};

}  // namespace

ImageModelShape ModelCard::shape() const {
  const ImageSize& size = preprocessing.size;
  return {size.channels, size.height, size.width, std::ssize(classes)};
}

Metadata ModelCard::to_metadata() const {
  Json steps = {{"channels", preprocessing.size.channels},   {"height", preprocessing.size.height},
                {"width", preprocessing.size.width},         {"shorter_side", preprocessing.shorter_side},
                {"mean", short_numbers(preprocessing.mean)}, {"std", short_numbers(preprocessing.deviation)}};
  if (preprocessing.interpolation == Interpolation::bicubic) steps["interpolation"] = "bicubic";
  Metadata metadata = {{"model", model},
                       {"classes", text_of(classes)},
                       {"preprocessing", text_of(steps)},
                       {"reading", reading.to_json()},
                       {"corrections", text_of(corrections)},
                       {"trained_on", trained_on}};
  metadata["augmentation"] = text_of({{"resized_crop", augmentation.resized_crop},
                                      {"shift", augmentation.shift},
                                      {"flip", augmentation.flip}});
  Json sets = Json::array();
  for (const TrainedSet& set : trained) {
    metadata[name_of_keys(sets.size())] = text_of_keys(set.keys);
    sets.push_back({{"complete", set.complete}, {"held_out", set.held_out}});
  }
  metadata["split"] = text_of(
      {{"by_position", split.by_position}, {"fraction", split.fraction.value_or(0)}, {"trained", sets}});
  return metadata;
}

std::optional<ModelCard> read_card(const Metadata& metadata, const std::string& path) {
  if (!metadata.contains("preprocessing") || !metadata.contains("classes")) return std::nullopt;
  return CardReader(metadata, path).read();
}

}  // namespace ringlet
