// GPT-2, under the tensor names of Hugging Face's GPT2LMHeadModel.
#pragma once

#include <ringlet/layers/models/language_model.hpp>

namespace ringlet {

struct Gpt2Config : LanguageSizes {
  Gpt2Config()
      : LanguageSizes{.vocabulary_size = 50257,
                      .positions = 1024,
                      .width = 768,
                      .inner_width = 3072,
                      .blocks = 12,
                      .heads = 12,
                      .ties_head = true} {}

  double parameters() const;

  Activation activation = Activation::gelu_tanh;
  float epsilon = 1e-5F;
  float embedding_dropout = 0.1F, attention_dropout = 0.1F, residual_dropout = 0.1F;
  // What attention scores are divided by: the root of the head's size, and the block's number from 1.
  bool scales_by_head_size = true, scales_by_depth = false;
};

class Gpt2 : public LanguageModel {
 public:
  explicit Gpt2(const Gpt2Config& config);
  Tensor states(const Tokens& tokens) const override;

 private:
  struct Block;

  double first_scale(const std::string& name) const override;

  Gpt2Config config_;
  Tensor by_token_, by_position_;
};

}  // namespace ringlet
