#include <apps/language/model_folder.hpp>

#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include <ringlet/data/text/json_file.hpp>
#include <ringlet/data/text/tokenizer.hpp>
#include <ringlet/io/hub_cache.hpp>
#include <ringlet/train/weights.hpp>

namespace ringlet {
namespace {

namespace fs = std::filesystem;

constexpr int kLargestHead = 128;  // of causal_attention

Activation activation_named(const std::string& name) {
  if (name == "gelu_new" || name == "gelu_pytorch_tanh" || name == "gelu_fast") return Activation::gelu_tanh;
  if (name == "gelu") return Activation::gelu;
  if (name == "relu") return Activation::relu;
  fail<InputError>(
      "activation_function must be gelu, gelu_new, gelu_pytorch_tanh, gelu_fast or relu, not '{}'", name);
}

// A missing key has GPT-2's value, as in transformers.
Gpt2Config config_from(const Json& file) {
  const auto type = member_or<std::string>(file, "model_type", "gpt2");
  if (type != "gpt2") fail<InputError>("the model_type is '{}', not 'gpt2'", type);

  // GPT2Config takes the names that other models have for its sizes, and these win.
  const auto key = [&](const char* own, const char* alias) { return file.contains(alias) ? alias : own; };
  Gpt2Config config;
  config.vocabulary_size = number_in(file, "vocab_size", config.vocabulary_size, 1, 1 << 24);
  config.positions =
      number_in(file, key("n_positions", "max_position_embeddings"), config.positions, 2, 1 << 24);
  config.width = number_in(file, key("n_embd", "hidden_size"), config.width, 1, 1 << 16);
  config.inner_width = number_in(file, "n_inner", 4 * config.width, 1, 1 << 20);
  config.blocks = number_in(file, key("n_layer", "num_hidden_layers"), config.blocks, 1, 1024);
  config.heads = number_in(file, key("n_head", "num_attention_heads"), config.heads, 1, 1 << 16);
  config.activation = activation_named(member_or<std::string>(file, "activation_function", "gelu_new"));
  config.epsilon = number_in(file, "layer_norm_epsilon", config.epsilon, 0, 1);
  config.embedding_dropout = number_in(file, "embd_pdrop", config.embedding_dropout, 0, 1);
  config.attention_dropout = number_in(file, "attn_pdrop", config.attention_dropout, 0, 1);
  config.residual_dropout = number_in(file, "resid_pdrop", config.residual_dropout, 0, 1);
  config.ties_head = member_or(file, "tie_word_embeddings", config.ties_head);
  config.scales_by_head_size = member_or(file, "scale_attn_weights", config.scales_by_head_size);
  config.scales_by_depth = member_or(file, "scale_attn_by_inverse_layer_idx", config.scales_by_depth);
  if (config.width % config.heads != 0 || config.width / config.heads > kLargestHead) {
    fail<InputError>("n_embd {} must divide into n_head {} heads of at most {}", config.width, config.heads,
                     kLargestHead);
  }
  return config;
}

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
std::string config_to_save(Json file) {
  file["model_type"] = "gpt2";
  file["architectures"] = {"GPT2LMHeadModel"};
  for (const char* key : {"dtype", "torch_dtype"}) {
    if (file.contains(key)) file[key] = "float32";
  }
  return file.dump(2) + "\n";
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

std::string find_gpt2(const std::string& name) {
  const auto is_whole = [](const std::string& folder) {
    const auto has = [&](const char* file) { return fs::exists(fs::path(folder) / file); };
    const bool has_tokenizer = has("tokenizer.json") || (has("vocab.json") && has("merges.txt"));
    return has("config.json") && has_tokenizer && std::ranges::any_of(kWeightFiles, has);
  };
  return find_model_folder(name, {{"*.json", "merges.txt", "model*.safetensors"}, is_whole});
}

ModelFolder::ModelFolder(std::string path, std::string weights)
    : path_(std::move(path)), weights_path_(std::move(weights)) {
  if (!fs::exists(path_ + "/config.json")) {
    fail<InputError>("{} is no Hugging Face model: it has no config.json{}", path_,
                     fs::exists(path_ + "/best/config.json") ? ". A run's model is in its folder best" : "");
  }
  with_json_file(path_ + "/config.json", [&](const Json& file) {
    config_ = config_from(file);
    small_files_["config.json"] = config_to_save(file);
  });
  const auto keep = [&](const char* name) {
    if (fs::exists(path_ + "/" + name)) small_files_[name] = read_file(path_ + "/" + name);
  };
  std::ranges::for_each(kTokenizerFiles, keep);
  if (fs::exists(path_ + "/generation_config.json")) {
    with_json_file(path_ + "/generation_config.json",
                   [&](const Json& file) { small_files_["generation_config.json"] = file.dump(); });
  }
}

void ModelFolder::set_end_of_text(int32_t id) {
  for (const char* name : {"config.json", "generation_config.json"}) {
    if (!small_files_.contains(name)) continue;
    Json file = Json::parse(small_files_[name]);
    name_end_of_text(file, id, config_.vocabulary_size);
    small_files_[name] = file.dump(2) + "\n";
  }
}

bool ModelFolder::has_weights() const {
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
  const bool has_head_alone =
      find_weight(file, "wte.weight") == nullptr && find_weight(file, "lm_head.weight") != nullptr;
  check(has_head_alone ? "lm_head.weight" : "wte.weight", {config_.vocabulary_size, config_.width});
  check("wpe.weight", {config_.positions, config_.width});
  check(fmt::format("h.{}.mlp.c_fc.weight", config_.blocks - 1), {config_.width, config_.inner_width});
  if (const std::string beyond = fmt::format("h.{}.mlp.c_fc.weight", config_.blocks);
      find_weight(file, beyond) != nullptr) {
    fail<InputError>("{} holds '{}', but the model of {}/config.json has only {} blocks", file.path, beyond,
                     path_, config_.blocks);
  }
}

std::vector<std::string> ModelFolder::load_into(Gpt2& model) const {
  const TensorFile& file = weights();
  // A tied matrix may stand under either name. Under both, the body's loading checks that the two are equal.
  const bool has_embedding = std::ranges::any_of(
      file.tensors, [](const auto& entry) { return entry.first.ends_with("wte.weight"); });
  return load_weights(config_.ties_head && has_embedding ? model.body() : model, file);
}

void ModelFolder::save(const Gpt2& model, const std::string& destination, Metadata metadata) const {
  std::error_code error;
  fs::create_directories(destination, error);
  if (error) fail("cannot create {}: {}", destination, error.message());

  std::vector<NamedTensor> tensors = model.state();
  if (config_.ties_head) {
    std::erase_if(tensors, [](const NamedTensor& named) { return named.name == "lm_head.weight"; });
  }
  for (const auto& [name, content] : small_files_) write_file(fs::path(destination) / name, content);
  metadata["format"] = "pt";
  write_safetensors(destination + "/model.safetensors", tensors, metadata);
}

}  // namespace ringlet
