// The Llama family, under the tensor names of Hugging Face's LlamaForCausalLM.
#pragma once

#include <functional>
#include <optional>

#include <ringlet/layers/models/language_model.hpp>

namespace ringlet {

struct LlamaConfig : LanguageSizes {
  double parameters() const;

  int key_heads = 0;  // each serves a group of heads
  int64_t head_size = 0;
  float epsilon = 0, attention_dropout = 0;
  bool has_attention_bias = false, has_mlp_bias = false;
  std::optional<int64_t> padding_id;
  double rotary_base = 0;
  // Models for long texts slow their rotary frequencies down.
  std::function<double(double frequency)> rescale = std::identity();
};

class Llama : public LanguageModel {
 public:
  explicit Llama(const LlamaConfig& config);
  Tensor states(const Tokens& tokens) const override;

 private:
  struct Block;

  LlamaConfig config_;
  Tensor by_token_, frequencies_;
};

}  // namespace ringlet
