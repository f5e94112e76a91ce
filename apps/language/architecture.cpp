#include <apps/language/architecture.hpp>

#include <algorithm>
#include <numbers>

#include <ringlet/data/text/json_file.hpp>
#include <ringlet/layers/models/gpt2.hpp>
#include <ringlet/layers/models/llama.hpp>

namespace ringlet {
namespace {

Activation activation_named(const std::string& name) {
  if (name == "gelu_new" || name == "gelu_pytorch_tanh" || name == "gelu_fast") return Activation::gelu_tanh;
  if (name == "gelu") return Activation::gelu;
  if (name == "relu") return Activation::relu;
  fail<InputError>(
      "activation_function must be gelu, gelu_new, gelu_pytorch_tanh, gelu_fast or relu, not '{}'", name);
}

// A missing key has GPT-2's value, as in transformers.
Gpt2Config gpt2_config(const Json& file) {
  if (member_or(file, "add_cross_attention", false)) fail<InputError>("add_cross_attention is not supported");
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
  if (config.width % config.heads != 0 || config.width / config.heads > kLargestFusedHead) {
    fail<InputError>("n_embd {} must divide into n_head {} heads of at most {}", config.width, config.heads,
                     kLargestFusedHead);
  }
  return config;
}

Architecture gpt2_architecture(const Json& file) {
  const Gpt2Config config = gpt2_config(file);
  return {.model_type = "gpt2",
          .class_name = "GPT2LMHeadModel",
          .sizes = config,
          .parameters = config.parameters(),
          .embedding = "wte.weight",
          .block_prefix = "h.",
          .block_matrix = {".mlp.c_fc.weight", {config.width, config.inner_width}},
          .others = {{"wpe.weight", {config.positions, config.width}}},
          .make = [config](std::optional<float> dropout) {
            Gpt2Config chosen = config;
            if (dropout)
              chosen.embedding_dropout = chosen.attention_dropout = chosen.residual_dropout = *dropout;
            return std::make_unique<Gpt2>(chosen);
          }};
}

// Older files have `rope_theta` and `rope_scaling`, and newer ones both in `rope_parameters`.
void read_rotary(const Json& file, LlamaConfig& config) {
  Json rope = member_or(file, "rope_scaling", Json::object());
  if (rope.empty()) rope = member_or(file, "rope_parameters", Json::object());
  if (!rope.is_object()) fail<InputError>("rope_scaling and rope_parameters must be objects");
  config.rotary_base = number_in(rope, "rope_theta", number_in(file, "rope_theta", 1e4, 1, 1e15), 1, 1e15);
  for (const Json& place : {file, rope}) {
    if (member_or(place, "partial_rotary_factor", 1.0) != 1)
      fail<InputError>("partial_rotary_factor is not supported");
  }
  const auto needed = [&](const char* key) {
    if (!rope.contains(key)) fail<InputError>("the rope_type needs {}", key);
    return number_in(rope, key, 0.0, 1e-6, 1e15);
  };
  const auto type = member_or(rope, "rope_type", member_or<std::string>(rope, "type", "default"));
  if (type == "linear") {
    config.rescale = [factor = needed("factor")](double frequency) { return frequency / factor; };
  } else if (type == "llama3") {
    // Pairs that turn less than `low` times in the first context slow down, and those above `high` do not.
    const double factor = needed("factor"), context = needed("original_max_position_embeddings");
    const double low = needed("low_freq_factor"), high = needed("high_freq_factor");
    if (high <= low) fail<InputError>("high_freq_factor must exceed low_freq_factor");
    config.rescale = [=](double frequency) {
      const double turns = context * frequency / (2 * std::numbers::pi);
      const double kept = std::clamp((turns - low) / (high - low), 0.0, 1.0);
      return frequency * (kept + (1 - kept) / factor);
    };
  } else if (type != "default") {
    fail<InputError>("the rope_type '{}' is not supported: only default, linear and llama3 are", type);
  }
}

// A missing key has the value that transformers gives it.
LlamaConfig llama_config(const Json& file) {
  if (const auto name = member_or<std::string>(file, "hidden_act", "silu");
      name != "silu" && name != "swish") {
    fail<InputError>("the hidden_act '{}' is not supported: only silu is", name);
  }
  for (const char* key : {"rope_interleaved", "sliding_window"}) {
    if (member_or(file, key, Json(false)) != false) fail<InputError>("{} is not supported", key);
  }
  if (!member_or(file, "is_causal", true)) fail<InputError>("is_causal must be true");

  LlamaConfig config{};
  config.vocabulary_size = number_in(file, "vocab_size", 32000, 1, 1 << 24);
  config.positions = number_in(file, "max_position_embeddings", 2048, 2, 1 << 24);
  config.width = number_in(file, "hidden_size", 4096, 1, 1 << 16);
  config.inner_width = number_in(file, "intermediate_size", 11008, 1, 1 << 20);
  config.blocks = number_in(file, "num_hidden_layers", 32, 1, 1024);
  config.heads = number_in(file, "num_attention_heads", 32, 1, 1 << 16);
  config.key_heads = number_in(file, "num_key_value_heads", config.heads, 1, 1 << 16);
  config.head_size = number_in(file, "head_dim", config.width / config.heads, 2, kLargestFusedHead);
  config.ties_head = member_or(file, "tie_word_embeddings", false);
  config.epsilon = number_in(file, "rms_norm_eps", 1e-6F, 0, 1);
  config.attention_dropout = number_in(file, "attention_dropout", 0.0F, 0, 1);
  config.has_attention_bias = member_or(file, "attention_bias", false);
  config.has_mlp_bias = member_or(file, "mlp_bias", false);
  if (!member_or(file, "pad_token_id", Json()).is_null()) {
    const auto size = static_cast<double>(config.vocabulary_size);
    const int64_t id = number_in(file, "pad_token_id", 0, -size, 1 << 24);
    config.padding_id = id < 0 ? id + config.vocabulary_size : id;
  }
  if (config.head_size % 2 != 0) fail<InputError>("head_dim must be even, not {}", config.head_size);
  if (config.width % config.heads != 0 || config.heads % config.key_heads != 0) {
    fail<InputError>(
        "num_attention_heads {} must divide hidden_size {}, and be a multiple of num_key_value_heads {}",
        config.heads, config.width, config.key_heads);
  }
  read_rotary(file, config);
  return config;
}

Architecture llama_architecture(const Json& file) {
  const LlamaConfig config = llama_config(file);
  const auto projection = [&](const char* name, int heads) {
    return Architecture::Matrix{fmt::format("layers.0.self_attn.{}_proj.weight", name),
                                {heads * config.head_size, config.width}};
  };
  return {.model_type = "llama",
          .class_name = "LlamaForCausalLM",
          .sizes = config,
          .parameters = config.parameters(),
          .embedding = "embed_tokens.weight",
          .block_prefix = "layers.",
          .block_matrix = {".mlp.up_proj.weight", {config.inner_width, config.width}},
          .others = {projection("q", config.heads), projection("k", config.key_heads)},
          .make = [config](std::optional<float> dropout) {
            LlamaConfig chosen = config;
            chosen.attention_dropout = dropout.value_or(config.attention_dropout);
            return std::make_unique<Llama>(chosen);
          }};
}

}  // namespace

Architecture architecture_of(const nlohmann::json& config) {
  const auto type = member_or<std::string>(config, "model_type", "gpt2");
  if (type != "gpt2" && type != "llama")
    fail<InputError>("the model_type is '{}', not 'gpt2' or 'llama'", type);
  if (!member_or(config, "quantization_config", Json()).is_null()) {
    fail<InputError>("quantization_config is not supported");
  }
  Architecture architecture = type == "gpt2" ? gpt2_architecture(config) : llama_architecture(config);
  architecture.first_deviation = number_in(config, "initializer_range", 0.02, 0, 1e6);
  return architecture;
}

}  // namespace ringlet
