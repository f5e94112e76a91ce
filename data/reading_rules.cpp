#include <ringlet/data/reading_rules.hpp>

#include <cmath>
#include <sstream>

#include <nlohmann/json.hpp>

#include <ringlet/core/error.hpp>

namespace ringlet {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PixelScale, bits, low, high)

namespace {

using Json = nlohmann::json;

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

template <class T>
std::optional<T> unless_null(const Json& value) {
  return value.is_null() ? std::nullopt : std::optional(value.get<T>());
}

bool is_usable(const std::optional<PixelScale>& scale) {
  if (!scale) return true;
  const bool has_usable_bits = scale->bits == 0 || (scale->bits >= 8 && scale->bits <= 64);
  return has_usable_bits && scale->low < scale->high && std::isfinite(scale->high - scale->low);
}

}  // namespace

ReadingRules ReadingRules::of_format_1(const std::vector<std::string>& corrections) {
  constexpr std::string_view kScaled = "Pixels from ";
  ReadingRules rules{
      .applies_exif = false, .ground = std::nullopt, .clips_deep_grey = true, .format_1_samples = true};
  for (const std::string& sentence : corrections) {
    if (sentence.starts_with("EMNIST stores")) rules.transposed = true;
    if (sentence.starts_with(kScaled)) {
      PixelScale scale;
      std::string to;
      std::istringstream(sentence.substr(kScaled.size())) >> scale.low >> to >> scale.high;
      if (is_usable(scale)) rules.row_scale = scale;
    }
    if (sentence.starts_with("The last column")) rules.label_is_last = true;
  }
  return rules;
}

ReadingRules ReadingRules::from_json(const std::string& text, const std::string& path) {
  try {
    const Json saved = Json::parse(text);
    const ReadingRules rules{.applies_exif = saved.at("applies_exif"),
                             .ground = unless_null<int>(saved.at("ground")),
                             .deep_scale = unless_null<PixelScale>(saved.at("deep_scale")),
                             .clips_deep_grey = saved.at("clips_deep_grey"),
                             .transposed = unless_null<bool>(saved.at("transposed")),
                             .row_scale = unless_null<PixelScale>(saved.at("row_scale")),
                             .label_is_last = unless_null<bool>(saved.at("label_is_last")),
                             .format_1_samples = saved.at("format_1_samples")};
    const int ground = rules.ground.value_or(0);
    if (ground >= 0 && ground <= 255 && is_usable(rules.deep_scale) && is_usable(rules.row_scale)) {
      return rules;
    }
    fail<InputError>("{}: its saved rules for reading data are out of range", path);
  } catch (const Json::exception& error) {
    fail<InputError>("{}: its saved rules for reading data are damaged ({})", path, error.what());
  }
}

std::string ReadingRules::to_json() const {
  return Json{{"applies_exif", applies_exif},
              {"ground", or_null(ground)},
              {"deep_scale", or_null(deep_scale)},
              {"clips_deep_grey", clips_deep_grey},
              {"transposed", or_null(transposed)},
              {"row_scale", or_null(row_scale)},
              {"label_is_last", or_null(label_is_last)},
              {"format_1_samples", format_1_samples}}
      .dump();
}

}  // namespace ringlet
