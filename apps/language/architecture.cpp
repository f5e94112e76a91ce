#include <apps/language/architecture.hpp>

#include <ringlet/data/text/json_file.hpp>
#include <ringlet/layers/models/gpt2.hpp>

namespace ringlet {
namespace {

constexpr int kLargestHead = 128;  // of causal_attention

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
  if (config.width % config.heads != 0 || config.width / config.heads > kLargestHead) {
    fail<InputError>("n_embd {} must divide into n_head {} heads of at most {}", config.width, config.heads,
                     kLargestHead);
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

}  // namespace

Architecture architecture_of(const nlohmann::json& config) {
  const auto type = member_or<std::string>(config, "model_type", "gpt2");
  if (type != "gpt2") fail<InputError>("the model_type is '{}', not 'gpt2'", type);
  if (!member_or(config, "quantization_config", Json()).is_null()) {
    fail<InputError>("quantization_config is not supported");
  }
  Architecture architecture = gpt2_architecture(config);
  architecture.first_deviation = number_in(config, "initializer_range", 0.02, 0, 1e6);
  return architecture;
}

}  // namespace ringlet
