// What the decoder-only transformers share: their input, their head, and generating with a cache.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <ringlet/core/random.hpp>
#include <ringlet/layers/functional.hpp>
#include <ringlet/layers/module.hpp>

namespace ringlet {

struct LanguageSizes {
  int64_t vocabulary_size, positions;
  int64_t width, inner_width;
  int blocks, heads;
  bool ties_head;  // the head is the token embedding
};

// What the blocks know of the one sequence that is being generated.
class KeyValueCache {
 public:
  explicit KeyValueCache(int64_t capacity) : capacity_(capacity) {}

  // Remembers the new tokens' keys and values, and attends from those tokens alone. All are
  // [tokens, heads, size]. Only the first call may bring several tokens.
  Tensor attend(int block, const Tensor& q, const Tensor& k, const Tensor& v);

  int32_t length = 0;  // of the sequence before the new tokens

 private:
  int64_t capacity_;
  std::vector<Tensor> keys_, values_;  // for each block: [key heads, capacity, size]
};

// The input of a batch, whose sequences lie end to end.
struct Tokens {
  Tensor ids, positions;  // i32, one for each token
  Sequences sequences;
  KeyValueCache* cache = nullptr;  // if set, they go on with its sequence
};

// A matrix with a row for each token or position. It is unset.
struct TokenTable : Module {
  explicit TokenTable(const Tensor& rows) : weight(add_parameter("weight", rows)) {}
  Tensor weight;
};

// Its weights are unset until they are loaded or initialized.
class LanguageModel : public Module {
 public:
  // Every token's final state, [tokens, width]. The logits are linear(states, head()).
  virtual Tensor states(const Tokens& tokens) const = 0;
  const Tensor& head() const { return head_; }
  // Appends a prompt, or one further id, to the sequence in `cache`. Returns the logits of the next token.
  Tensor next_logits(const std::vector<int32_t>& ids, KeyValueCache& cache) const;

  // Fresh weights, as transformers makes them: normal matrices, norms that change nothing, and no biases.
  void initialize(Random& random, double deviation);
  // Leaves trainable only the blocks from `first` on and the final norm.
  void freeze_below(int first);
  void recompute_blocks();

 protected:
  // The factor on a matrix's first weights.
  virtual double first_scale(const std::string& /*name*/) const { return 1; }

  // A model sets these as it is made.
  std::vector<Module*> blocks_;
  Module* final_norm_ = nullptr;
  Tensor head_;
};

}  // namespace ringlet
