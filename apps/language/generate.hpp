// Continuing a text, one token at a time.
#pragma once

#include <cstdint>
#include <vector>

#include <ringlet/core/random.hpp>
#include <ringlet/layers/models/language_model.hpp>

namespace ringlet {

struct Sampling {
  double temperature = 0;  // 0: always the likeliest token
  int64_t top_k = 0;       // 0: no limit
  double top_p = 1;
};

// The temperature applies first, then `top_k`, then `top_p`, as in transformers.
int32_t choose_token(const std::vector<float>& logits, const Sampling& sampling, Random& random);

// The tokens after `prompt`: up to one of `ends`, which is left out, and at most `most`.
std::vector<int32_t> generate(const LanguageModel& model, const std::vector<int32_t>& prompt, int64_t most,
                              const std::vector<int32_t>& ends, const Sampling& sampling, Random random);

}  // namespace ringlet
