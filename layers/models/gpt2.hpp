// GPT-2, under the tensor names of Hugging Face's GPT2LMHeadModel.
#pragma once

#include <cstdint>
#include <vector>

#include <ringlet/core/ops.hpp>
#include <ringlet/layers/module.hpp>

namespace ringlet {

struct Gpt2Config {
  int64_t vocabulary_size = 50257, positions = 1024;
  int64_t width = 768, inner_width = 3072;
  int blocks = 12, heads = 12;
  Activation activation = Activation::gelu_tanh;
  float epsilon = 1e-5F;
  float embedding_dropout = 0.1F, attention_dropout = 0.1F, residual_dropout = 0.1F;
  bool ties_head = true;  // the head is the token embedding
  // What attention scores are divided by: the root of the head's size, and the block's number from 1.
  bool scales_by_head_size = true, scales_by_depth = false;

  double parameters() const;
};

// The input of a batch, whose sequences lie end to end.
struct Tokens {
  Tensor ids, positions;  // i32, one for each token
  Sequences sequences;
};

// Its weights are unset until they are loaded.
class Gpt2 : public Module {
 public:
  explicit Gpt2(const Gpt2Config& config);

  // Every token's final state, [tokens, width]. The logits are linear(states, head()).
  Tensor states(const Tokens& tokens) const;
  const Tensor& head() const { return head_; }

  // What the blocks know of the one sequence that is being generated.
  struct Memory {
    std::vector<Tensor> qkv;  // for each block: [capacity, 3 · width]
    int32_t length = 0;
  };
  Memory new_memory(int64_t capacity) const;
  // Appends `ids` to the sequence in `memory`, and returns the logits of the token after them.
  Tensor next_logits(const std::vector<int32_t>& ids, Memory& memory) const;

  // Leaves trainable only the blocks from `first` on and the final norm.
  void freeze_below(int first);

  // Everything but the head, under the names of GPT2Model.
  Module& body() const;
  const Gpt2Config& config() const { return config_; }

 private:
  struct Body;

  Gpt2Config config_;
  Body& body_;
  Tensor head_;
};

}  // namespace ringlet
