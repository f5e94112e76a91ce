#include <apps/language/text_rules.hpp>

#include <filesystem>

#include <ringlet/data/text/json_file.hpp>

namespace ringlet {
namespace {

namespace fs = std::filesystem;

constexpr const char* kRulesKey = "text_rules";
constexpr const char* kTrainedKey = "trained_text";

// The fields have the names that their flags have in run.json.
void read_fields(const Json& fields, TextRules& rules) {
  if (!member_or(fields, "max_length", Json()).is_null()) {
    rules.max_length = number_in<int64_t>(fields, "max_length", 0, 2, 1e9);
  }
  rules.max_words = number_in(fields, "max_words", rules.max_words, 0, 1e15);
  rules.truncates = member_or(fields, "truncate", rules.truncates);
  rules.packs = member_or(fields, "pack", rules.packs);
  rules.split.fraction = number_in(fields, "val_fraction", rules.split.fraction, 0, 1);
  rules.split.seed = member_or(fields, "split_seed", rules.split.seed);
}

std::optional<TextRules> rules_of_run(const fs::path& folder) {
  return with_json_file(folder / "run.json", [&](const Json& run) -> std::optional<TextRules> {
    const Json& settings = run.at("settings");
    if (!settings.contains("max_words")) return std::nullopt;
    // A resume has moved the rules into the checkpoint, but may have left the best weights as they were.
    if (settings.contains("truncate")) {
      const TensorFile checkpoint = read_tensor_file(folder / "checkpoint.safetensors");
      return TextRules::from(checkpoint.metadata, checkpoint.path);
    }
    TextRules rules = TextRules::of_format_1(run.at("data").at("fingerprint").get<std::string>());
    read_fields(settings, rules);
    if (!member_or<std::string>(settings, "val_data", "").empty()) rules.split.fraction = 0;
    return rules;
  });
}

}  // namespace

TextRules TextRules::of_format_1(const std::string& fingerprint) {
  return {.max_words = 70, .truncates = true, .format_1_fingerprint = fingerprint};
}

std::optional<TextRules> TextRules::from(const Metadata& metadata, const std::string& path) {
  if (!metadata.contains(kRulesKey)) return std::nullopt;
  TextRules rules;
  try {
    const Json fields = Json::parse(metadata.at(kRulesKey), nullptr, false);
    if (!fields.is_object()) fail<InputError>("it is no JSON object");
    read_fields(fields, rules);
    for (const auto& [tokens, signature] :
         member_or(fields, "trained_starts", std::vector<std::pair<int64_t, uint64_t>>())) {
      rules.trained_starts.push_back({tokens, signature});
    }
    if (fields.contains("format_1_fingerprint")) {
      rules.format_1_fingerprint = member_or<std::string>(fields, "format_1_fingerprint", "");
    }
  } catch (const InputError& error) {
    fail<InputError>("{}: its metadata '{}' is damaged: {}", path, kRulesKey, error.what());
  }
  if (metadata.contains(kTrainedKey)) rules.trained = TrainedText::from_text(metadata.at(kTrainedKey), path);
  return rules;
}

Metadata TextRules::metadata() const {
  Json fields = {{"max_words", max_words},
                 {"truncate", truncates},
                 {"val_fraction", split.fraction},
                 {"split_seed", split.seed}};
  if (packs) fields["pack"] = true;
  for (const auto& [tokens, signature] : trained_starts)
    fields["trained_starts"].push_back({tokens, signature});
  if (max_length) fields["max_length"] = *max_length;
  if (format_1_fingerprint) fields["format_1_fingerprint"] = *format_1_fingerprint;
  return {{kRulesKey, fields.dump()}, {kTrainedKey, trained.to_text()}};
}

Metadata text_metadata_of(const TensorFile& weights) {
  if (const auto rules = TextRules::from(weights.metadata, weights.path)) return rules->metadata();
  fs::path folder = fs::absolute(weights.path).lexically_normal().parent_path();
  if (folder.filename() == "best") folder = folder.parent_path();
  try {
    const std::optional<TextRules> rules = rules_of_run(folder);
    return rules ? rules->metadata() : Metadata();
  } catch (const InputError&) {
    return {};  // no run's folder, or a damaged one, and the weights need neither
  }
}

}  // namespace ringlet
