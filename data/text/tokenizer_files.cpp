// Reads a tokenizer from a Hugging Face folder, in the layouts that transformers has written over the years.
#include <algorithm>
#include <filesystem>
#include <limits>
#include <unordered_set>

#include <ringlet/data/encoding.hpp>
#include <ringlet/data/text/json_file.hpp>
#include <ringlet/data/text/tokenizer.hpp>
#include <ringlet/data/text/unicode.hpp>

namespace ringlet {
namespace {

int32_t id_from(const Json& id, const std::string& token) {
  if (!id.is_number_unsigned() || id.get<uint64_t>() >= std::numeric_limits<int32_t>::max()) {
    fail<InputError>("the token '{}' has no valid id", token);
  }
  return id.get<int32_t>();
}

void read_ids(const Json& ids, Vocabulary& vocabulary) {
  for (const auto& [token, id] : ids.get_ref<const Json::object_t&>()) {
    vocabulary.ids[token] = id_from(id, token);
  }
}

void add_merge(std::string_view both, Vocabulary& vocabulary) {
  if (std::ranges::count(both, ' ') != 1) {
    fail<InputError>("merge {} is not two tokens and a space: '{:.40}'", vocabulary.merges.size() + 1, both);
  }
  const size_t space = both.find(' ');
  vocabulary.merges.emplace_back(both.substr(0, space), both.substr(space + 1));
}

// A token is given as its text, or as an object with its options.
std::string text_of(const Json& token) {
  return (token.is_object() ? token.at("content") : token).get<std::string>();
}

// The first file to describe a token decides.
void add_token(const Json& token, const Json& id, Vocabulary& vocabulary) {
  const std::string text = text_of(token);
  if (text.empty()) return;
  vocabulary.added.emplace(
      text,
      AddedToken{id_from(id, text), member_or(token, "lstrip", false), member_or(token, "rstrip", false),
                 member_or(token, "single_word", false), member_or(token, "special", false)});
}

// A special token that is only named has its id in the vocabulary.
void add_named_token(const Json& token, Vocabulary& vocabulary) {
  const std::string text = text_of(token);
  const auto found = vocabulary.ids.find(text);
  if (found != vocabulary.ids.end()) add_token(token, static_cast<uint32_t>(found->second), vocabulary);
  if (vocabulary.added.contains(text)) vocabulary.added[text].is_special = true;
}

template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> what, Args&&... args) {
  fail<InputError>("{} is not supported: this is not GPT-2's kind of tokenizer, a byte-level BPE",
                   fmt::format(what, std::forward<Args>(args)...));
}

std::string type_of(const Json& part) { return member_or<std::string>(part, "type", ""); }

// A stage of tokenizer.json is nothing, one step, or a Sequence with its steps under `list`.
std::vector<Json> steps_of(const Json& file, const char* stage, const char* list) {
  const Json whole = member_or(file, stage, Json());
  if (whole.is_null()) return {};
  return type_of(whole) == "Sequence" ? whole.at(list).get<std::vector<Json>>() : std::vector<Json>(1, whole);
}

std::string split_expression(const Json& step) {
  const auto behavior = member_or<std::string>(step, "behavior", "");
  if (behavior != "Isolated") refuse("the Split pre-tokenizer's behavior '{}'", behavior);
  if (member_or(step, "invert", false)) refuse("the Split pre-tokenizer's invert");
  if (!step.at("pattern").contains("Regex")) refuse("the Split pre-tokenizer's String pattern");
  return step["pattern"]["Regex"].get<std::string>();
}

void read_pre_tokenizers(const Json& file, Vocabulary& vocabulary) {
  constexpr size_t kMostSteps = 64;  // each is a level of recursion
  const std::vector<Json> steps = steps_of(file, "pre_tokenizer", "pretokenizers");
  if (steps.size() > kMostSteps) refuse("a sequence of {} pre-tokenizers", steps.size());
  for (const Json& step : steps) {
    if (type_of(step) == "Digits") {
      vocabulary.splitters.emplace_back(member_or(step, "individual_digits", false) ? R"(\p{N})"
                                                                                    : R"(\p{N}+)");
    } else if (type_of(step) == "Split") {
      vocabulary.splitters.push_back(split_expression(step));
    } else if (type_of(step) != "ByteLevel") {
      refuse("the pre-tokenizer '{}'", type_of(step));
    } else if (&step != &steps.back()) {
      refuse("a pre-tokenizer after ByteLevel");
    }
  }
  if (steps.empty() || type_of(steps.back()) != "ByteLevel") refuse("a pre_tokenizer without ByteLevel");
  vocabulary.adds_prefix_space = member_or(steps.back(), "add_prefix_space", false);
  vocabulary.splits_words = member_or(steps.back(), "use_regex", true);
}

// A template may put tokens before a text, as Llama 3's does.
void read_post_processors(const Json& file, Vocabulary& vocabulary) {
  for (const Json& step : steps_of(file, "post_processor", "processors")) {
    if (type_of(step) == "ByteLevel") continue;  // it changes only offsets
    if (type_of(step) != "TemplateProcessing") refuse("the post_processor '{}'", type_of(step));
    bool is_after_text = false;
    for (const Json& part : step.at("single")) {
      if (is_after_text) refuse("a post_processor that adds tokens after the text");
      is_after_text = part.contains("Sequence");
      if (is_after_text) continue;
      const auto name = part.at("SpecialToken").at("id").get<std::string>();
      for (const Json& id : step.at("special_tokens").at(name).at("ids")) {
        vocabulary.start_ids.push_back(id_from(id, name));
      }
    }
  }
}

void read_whole_tokenizer(const Json& file, Vocabulary& vocabulary) {
  const Json& model = file.at("model");
  if (member_or<std::string>(model, "type", "BPE") != "BPE") refuse("the model '{}'", type_of(model));
  for (const char* option : {"dropout", "continuing_subword_prefix", "end_of_word_suffix", "byte_fallback"}) {
    const Json value = member_or(model, option, Json());
    if (!value.is_null() && value != false && value != 0 && value != Json(""))
      refuse("the model's {}", option);
  }
  for (const Json& step : steps_of(file, "normalizer", "normalizers"))
    refuse("the normalizer '{}'", type_of(step));
  for (const Json& step : steps_of(file, "decoder", "decoders")) {
    if (type_of(step) != "ByteLevel") refuse("the decoder '{}'", type_of(step));
  }
  read_pre_tokenizers(file, vocabulary);
  read_post_processors(file, vocabulary);
  vocabulary.prefers_whole_words = member_or(model, "ignore_merges", false);
  read_ids(model.at("vocab"), vocabulary);
  const auto has_token = [&](const std::string& byte) { return vocabulary.ids.contains(byte); };
  if (!member_or(model, "unk_token", Json()).is_null() && !std::ranges::all_of(byte_spellings(), has_token)) {
    refuse("an unk_token for the bytes that the vocabulary lacks");
  }
  for (const Json& merge : model.at("merges")) {
    if (merge.is_array()) {
      vocabulary.merges.emplace_back(merge.at(0).get<std::string>(), merge.at(1).get<std::string>());
    } else {
      add_merge(merge.get<std::string>(), vocabulary);
    }
  }
  for (const Json& token : member_or(file, "added_tokens", Json())) {
    add_token(token, token.at("id"), vocabulary);
  }
}

void read_merges(const std::string& path, Vocabulary& vocabulary) {
  const std::string text = read_text_file(path);
  try {
    if (text.empty()) fail<InputError>("it is empty");
    for (std::string_view line : split_lines(text)) {
      while (line.ends_with(' ')) line.remove_suffix(1);
      if (!line.empty() && !line.starts_with("#version")) add_merge(line, vocabulary);
    }
  } catch (const InputError& error) {
    fail<InputError>("{}: {}", path, error.what());
  }
}

// A merges.txt that is cut short still reads well, but leaves tokens that nothing makes out of their parts.
void refuse_missing_merges(const std::string& path, const Vocabulary& vocabulary) {
  std::unordered_set<std::string> made;
  for (const auto& [left, right] : vocabulary.merges) made.insert(left + right);
  for (const auto& [token, id] : vocabulary.ids) {
    if (made.contains(token) || vocabulary.added.contains(token)) continue;
    for (size_t cut = 1; cut < std::min<size_t>(token.size(), 512); ++cut) {
      if (!vocabulary.ids.contains(token.substr(0, cut)) || !vocabulary.ids.contains(token.substr(cut)))
        continue;
      fail<InputError>("{} is cut short or is another model's: none of its {} merges makes the token '{}'",
                       path, vocabulary.merges.size(), token);
    }
  }
}

void read_added_ids(const Json& file, Vocabulary& vocabulary) {
  for (const auto& [token, id] : file.items()) add_token(token, id, vocabulary);
}

// For both tokenizer_config.json and special_tokens_map.json.
void read_named_tokens(const Json& file, Vocabulary& vocabulary) {
  for (const auto& [role, token] : file.items()) {
    if (role.ends_with("_token") && (token.is_string() || token.is_object()))
      add_named_token(token, vocabulary);
  }
  for (const char* list : {"additional_special_tokens", "extra_special_tokens"}) {
    for (const Json& token : member_or(file, list, Json())) add_named_token(token, vocabulary);
  }
  vocabulary.end_of_text = text_of(member_or(file, "eos_token", Json(vocabulary.end_of_text)));
}

// What tokenizer_config.json says beside its tokens.
struct Settings {
  std::string tokenizer_class;
  std::optional<bool> adds_prefix_space;
  bool splits_special = false;
  std::optional<std::string> start;  // it counts only without a tokenizer.json

  // These classes take `add_prefix_space` from tokenizer.json. GPT2Tokenizer does not.
  bool is_generic() const {
    return tokenizer_class.starts_with("PreTrainedTokenizer") || tokenizer_class == "TokenizersBackend";
  }
};

void read_settings(const Json& file, Settings& settings, Vocabulary& vocabulary) {
  settings.tokenizer_class = member_or(file, "tokenizer_class", settings.tokenizer_class);
  if (!member_or(file, "add_prefix_space", Json()).is_null()) {
    settings.adds_prefix_space = member_or(file, "add_prefix_space", false);
  }
  settings.splits_special = member_or(file, "split_special_tokens", false);
  if (member_or(file, "add_bos_token", false))
    settings.start = text_of(member_or(file, "bos_token", Json("<|endoftext|>")));
  for (const auto& [id, token] : member_or(file, "added_tokens_decoder", Json::object_t())) {
    add_token(token, Json::parse(id), vocabulary);
  }
}

}  // namespace

Tokenizer load_tokenizer(const std::string& folder, bool as_in_format_1) {
  Vocabulary vocabulary;
  const auto has = [&](const char* name) { return std::filesystem::exists(folder + "/" + name); };
  const auto read = [&](const char* name, const std::function<void(const Json&, Vocabulary&)>& reader) {
    if (has(name)) with_json_file(folder + "/" + name, [&](const Json& file) { reader(file, vocabulary); });
  };

  const bool is_whole = has("tokenizer.json");
  if (is_whole) {
    read("tokenizer.json", read_whole_tokenizer);
  } else if (has("vocab.json") && has("merges.txt")) {
    read("vocab.json", read_ids);
    read_merges(folder + "/merges.txt", vocabulary);
  } else {
    fail<InputError>("{} has no tokenizer: it needs tokenizer.json, or vocab.json and merges.txt", folder);
  }
  Settings settings;
  read("config.json", [&](const Json& file, Vocabulary&) {
    settings.tokenizer_class = member_or<std::string>(file, "tokenizer_class", "");
  });
  read("tokenizer_config.json",
       [&](const Json& file, Vocabulary&) { read_settings(file, settings, vocabulary); });
  read("added_tokens.json", read_added_ids);
  read("tokenizer_config.json", read_named_tokens);
  read("special_tokens_map.json", read_named_tokens);
  add_named_token(vocabulary.end_of_text, vocabulary);

  if (as_in_format_1) {
    vocabulary.start_ids.clear();
    vocabulary.prefers_whole_words = false;
    vocabulary.adds_prefix_space = settings.adds_prefix_space.value_or(vocabulary.adds_prefix_space);
  } else {
    vocabulary.splits_special = settings.splits_special;
    if (!is_whole && settings.start && vocabulary.added.contains(*settings.start)) {
      vocabulary.start_ids = {vocabulary.added[*settings.start].id};
    }
    if (!is_whole || !settings.is_generic())
      vocabulary.adds_prefix_space = settings.adds_prefix_space.value_or(false);
  }

  std::optional<Tokenizer> tokenizer;
  try {
    tokenizer.emplace(vocabulary);
  } catch (const InputError& error) {
    fail<InputError>("the tokenizer in {}/{}: {}", folder,
                     is_whole ? "tokenizer.json" : "vocab.json and merges.txt", error.what());
  }
  if (!is_whole) refuse_missing_merges(folder + "/merges.txt", vocabulary);
  return *std::move(tokenizer);
}

Tokenizer byte_tokenizer() {
  Vocabulary vocabulary;
  read_whole_tokenizer(Json::parse(byte_tokenizer_files().at("tokenizer.json")), vocabulary);
  return Tokenizer(vocabulary);
}

std::map<std::string, std::string> byte_tokenizer_files() {
  Json file = Json::parse(R"({
    "version": "1.0",
    "added_tokens": [{"id": 256, "content": "<|endoftext|>", "special": true, "normalized": false,
                      "single_word": false, "lstrip": false, "rstrip": false}],
    "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": true},
    "decoder": {"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": true},
    "model": {"type": "BPE", "vocab": {"<|endoftext|>": 256}, "merges": []}
  })");
  for (int byte = 0; const std::string& spelling : byte_spellings())
    file["model"]["vocab"][spelling] = byte++;
  const Json settings = {{"tokenizer_class", "PreTrainedTokenizerFast"},
                         {"bos_token", "<|endoftext|>"},
                         {"eos_token", "<|endoftext|>"}};
  return {{"tokenizer.json", file.dump(2) + "\n"}, {"tokenizer_config.json", settings.dump(2) + "\n"}};
}

}  // namespace ringlet
