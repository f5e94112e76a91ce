// Continuing a text, one token at a time.
#pragma once

#include <cstdint>
#include <vector>

#include <ringlet/core/random.hpp>
#include <ringlet/layers/models/gpt2.hpp>

namespace ringlet {

struct Sampling {
  double temperature = 0;  // 0: always the likeliest token
  int64_t top_k = 0;       // 0: no limit
  double top_p = 1;
};

// The temperature applies first, then `top_k`, then `top_p`, as in transformers.
int32_t choose_token(const std::vector<float>& logits, const Sampling& sampling, Random& random);

// The tokens after `prompt`: up to `end_of_text`, which is left out, and at most `most`.
std::vector<int32_t> generate(const Gpt2& model, const std::vector<int32_t>& prompt, int64_t most,
                              int32_t end_of_text, const Sampling& sampling, Random random);

}  // namespace ringlet
