#include <apps/language/model_folder.hpp>

#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include <ringlet/data/text/json_file.hpp>
#include <ringlet/io/hub_cache.hpp>
#include <ringlet/train/weights.hpp>

namespace ringlet {
namespace {

namespace fs = std::filesystem;

// transformers ends a generated text at the id that these files name, whatever the tokenizer says.
void name_end_of_text(Json& file, int32_t id, int64_t vocabulary_size) {
  const Json ends = member_or(file, "eos_token_id", Json());
  if (!ends.is_array() || std::find(ends.begin(), ends.end(), id) == ends.end()) file["eos_token_id"] = id;
  for (const char* key : {"bos_token_id", "pad_token_id"}) {
    const Json other = member_or(file, key, Json());
    if (other.is_number() && other.get<double>() >= static_cast<double>(vocabulary_size)) file[key] = id;
  }
  if (!file.contains("bos_token_id")) file["bos_token_id"] = id;
}

// transformers loads weights in the type that the configuration names, and ours are float32.
std::string config_to_save(Json file, const Architecture& architecture) {
  file["model_type"] = architecture.model_type;
  file["architectures"] = {architecture.class_name};
  for (const char* key : {"dtype", "torch_dtype"}) {
    if (file.contains(key)) file[key] = "float32";
  }
  return file.dump(2) + "\n";
}

// A size has GPT-2's name in a GPT-2, unless that has the common one too.
void set_sizes(Json& file, const FreshModel& fresh) {
  const bool is_gpt2 = member_or<std::string>(file, "model_type", "gpt2") == "gpt2";
  const auto set = [&](const char* of_gpt2, const char* common, std::optional<int64_t> size) {
    if (is_gpt2 && size) file.erase(common);
    if (size) file[is_gpt2 ? of_gpt2 : common] = *size;
  };
  if (fresh.heads || fresh.width) file.erase("head_dim");
  set("n_layer", "num_hidden_layers", fresh.blocks);
  set("n_head", "num_attention_heads", fresh.heads);
  set("n_embd", "hidden_size", fresh.width);
}

// Hugging Face's files without what they repeat or can compute: a tied head, and rotary frequencies.
TensorFile without_redundant(TensorFile file, const Architecture& architecture) {
  const StoredTensor *embedding = find_weight(file, architecture.embedding),
                     *head = find_weight(file, "lm_head.weight");
  const bool repeats = architecture.sizes.ties_head && embedding != nullptr && head != nullptr;
  if (repeats && embedding->read() != head->read()) {
    fail<InputError>("{} differs from '{}', though tie_word_embeddings is set", head->origin,
                     architecture.embedding);
  }
  std::erase_if(file.tensors, [&](const auto& entry) {
    return (repeats && &entry.second == head) || entry.first.ends_with(".rotary_emb.inv_freq");
  });
  return file;
}

TensorFile read_shards(const fs::path& index) {
  std::set<std::string> shards;
  with_json_file(index, [&](const Json& file) {
    for (const Json& shard : file.at("weight_map")) shards.insert(shard.get<std::string>());
  });
  TensorFile whole{.path = index};
  for (const std::string& shard : shards) {
    if (fs::path(shard).has_parent_path()) {
      fail<InputError>("{} names {}, outside its folder", whole.path, shard);
    }
    TensorFile part = read_tensor_file(index.parent_path() / shard);
    whole.tensors.merge(part.tensors);
    whole.metadata.merge(part.metadata);
  }
  return whole;
}

TensorFile read_weights_in(const fs::path& folder) {
  for (const char* name : kWeightFiles) {
    const fs::path path = folder / name;
    if (fs::exists(path)) return path.extension() == ".json" ? read_shards(path) : read_tensor_file(path);
  }
  fail<InputError>("{} has no weights: neither model.safetensors nor pytorch_model.bin", folder.string());
}

}  // namespace

std::string find_language_model(const std::string& name, bool needs_weights) {
  const auto is_whole = [=](const std::string& folder) {
    const auto has = [&](const char* file) { return fs::exists(fs::path(folder) / file); };
    const bool has_tokenizer = has("tokenizer.json") || (has("vocab.json") && has("merges.txt"));
    return has("config.json") && has_tokenizer && (!needs_weights || std::ranges::any_of(kWeightFiles, has));
  };
  HubNeeds needs{{"*.json", "merges.txt"}, is_whole};
  if (needs_weights) needs.files.emplace_back("model*.safetensors");
  return find_model_folder(name, needs);
}

ModelFolder::ModelFolder(std::string path, std::string weights)
    : path_(std::move(path)), weights_path_(std::move(weights)), tokenizer_folder_(path_) {
  if (!fs::exists(path_ + "/config.json")) {
    fail<InputError>("{} is no Hugging Face model: it has no config.json{}", path_,
                     fs::exists(path_ + "/best/config.json") ? ". A run's model is in its folder best" : "");
  }
  with_json_file(path_ + "/config.json", [&](const Json& file) {
    architecture_ = architecture_of(file);
    small_files_["config.json"] = config_to_save(file, architecture_);
  });
  keep_tokenizer_files();
  if (fs::exists(path_ + "/generation_config.json")) {
    with_json_file(path_ + "/generation_config.json",
                   [&](const Json& file) { small_files_["generation_config.json"] = file.dump(); });
  }
}

ModelFolder ModelFolder::from_scratch(const std::string& like, const FreshModel& fresh) {
  ModelFolder folder = like.empty() ? ModelFolder() : ModelFolder(like);
  folder.is_fresh_ = true;
  Json config = {
      {"n_positions", fresh.positions}, {"embd_pdrop", 0.0}, {"attn_pdrop", 0.0}, {"resid_pdrop", 0.0}};
  if (!like.empty()) config = Json::parse(folder.small_files_.at("config.json"));
  set_sizes(config, fresh);
  if (like.empty() || !fresh.tokenizer.empty()) {
    folder.replace_tokenizer(fresh.tokenizer.empty() || fresh.tokenizer == "bytes"
                                 ? ""
                                 : find_language_model(fresh.tokenizer, false));
    config["vocab_size"] = folder.tokenizer().size();
    for (const char* key : {"bos_token_id", "eos_token_id", "pad_token_id", "tokenizer_class"})
      config.erase(key);
  }
  folder.architecture_ = architecture_of(config);
  folder.small_files_["config.json"] = config_to_save(config, folder.architecture_);
  return folder;
}

void ModelFolder::keep_tokenizer_files() {
  for (const char* name : kTokenizerFiles) {
    const fs::path file = fs::path(tokenizer_folder_) / name;
    if (fs::exists(file)) small_files_[name] = read_file(file);
  }
}

void ModelFolder::replace_tokenizer(const std::string& folder) {
  tokenizer_folder_ = folder;
  small_files_.clear();
  if (folder.empty()) {
    small_files_ = byte_tokenizer_files();
    return;
  }
  const Tokenizer loaded = tokenizer();
  keep_tokenizer_files();
  // transformers would otherwise choose a class by the model's type, and that class has its own ways.
  std::string& text = small_files_["tokenizer_config.json"];
  Json settings = text.empty() ? Json::object() : Json::parse(text);
  settings["tokenizer_class"] =
      small_files_.contains("tokenizer.json") ? "PreTrainedTokenizerFast" : "GPT2Tokenizer";
  settings["eos_token"] = loaded.decode(std::vector{loaded.end_of_text()});
  text = settings.dump(2) + "\n";
}

Tokenizer ModelFolder::tokenizer(bool as_in_format_1) const {
  if (as_in_format_1) return load_tokenizer(tokenizer_folder_, true);
  if (!tokenizer_)
    tokenizer_ = tokenizer_folder_.empty() ? byte_tokenizer() : load_tokenizer(tokenizer_folder_);
  return *tokenizer_;
}

std::string ModelFolder::name() const {
  return is_fresh_ ? "the model of --from-scratch" : fmt::format("the model of {}/config.json", path_);
}

std::vector<int32_t> ModelFolder::further_ends() const {
  const auto file = small_files_.find("generation_config.json");
  if (file == small_files_.end()) return {};
  std::vector<int32_t> ids;
  const Json ends = member_or(Json::parse(file->second), "eos_token_id", Json());
  for (const Json& id : ends.is_array() ? ends : Json::array()) {
    if (id.is_number_integer()) ids.push_back(id.get<int32_t>());
  }
  return ids;
}

void ModelFolder::set_end_of_text(int32_t id) {
  for (const char* name : {"config.json", "generation_config.json"}) {
    if (!small_files_.contains(name)) continue;
    Json file = Json::parse(small_files_[name]);
    name_end_of_text(file, id, sizes().vocabulary_size);
    small_files_[name] = file.dump(2) + "\n";
  }
}

bool ModelFolder::has_weights() const {
  if (is_fresh_) return false;
  return !weights_path_.empty() || std::ranges::any_of(kWeightFiles, [&](const char* name) {
    return fs::exists(fs::path(path_) / name);
  });
}

const TensorFile& ModelFolder::weights() const {
  if (!weights_) weights_ = weights_path_.empty() ? read_weights_in(path_) : read_tensor_file(weights_path_);
  return *weights_;
}

void ModelFolder::check_sizes() const {
  const TensorFile& file = weights();
  const auto check = [&](const std::string& name, const std::vector<int64_t>& shape) {
    const StoredTensor* stored = find_weight(file, name);
    if (stored == nullptr) {
      fail<InputError>("{} lacks '{}', which the model of {}/config.json has", file.path, name, path_);
    }
    if (stored->shape == shape) return;
    fail<InputError>("{}: '{}' has shape [{}], but the model needs [{}], as {}/config.json says", file.path,
                     name, fmt::join(stored->shape, ", "), fmt::join(shape, ", "), path_);
  };
  const int blocks = sizes().blocks;
  const bool has_head_alone =
      find_weight(file, architecture_.embedding) == nullptr && find_weight(file, "lm_head.weight") != nullptr;
  check(has_head_alone ? "lm_head.weight" : architecture_.embedding,
        {sizes().vocabulary_size, sizes().width});
  for (const auto& [name, shape] : architecture_.others) check(name, shape);
  const auto in_block = [&](int block) {
    return fmt::format("{}{}{}", architecture_.block_prefix, block, architecture_.block_matrix.name);
  };
  check(in_block(blocks - 1), architecture_.block_matrix.shape);
  if (find_weight(file, in_block(blocks)) != nullptr) {
    fail<InputError>("{} holds '{}', but {} has only {} blocks", file.path, in_block(blocks), name(), blocks);
  }
}

std::vector<std::string> ModelFolder::load_into(LanguageModel& model) const {
  if (is_fresh_) return {};
  return load_weights(model, without_redundant(weights(), architecture_));
}

void ModelFolder::save(const LanguageModel& model, const std::string& destination, Metadata metadata) const {
  std::error_code error;
  fs::create_directories(destination, error);
  if (error) fail("cannot create {}: {}", destination, error.message());

  std::vector<NamedTensor> tensors = model.state();
  if (sizes().ties_head) {
    std::erase_if(tensors, [](const NamedTensor& named) { return named.name == "lm_head.weight"; });
  }
  for (const auto& [name, content] : small_files_) write_file(fs::path(destination) / name, content);
  metadata["format"] = "pt";
  write_safetensors(destination + "/model.safetensors", tensors, metadata);
}

}  // namespace ringlet
