#include <apps/language/generate.hpp>

#include <algorithm>
#include <cmath>
#include <numeric>

#include <ringlet/core/error.hpp>

namespace ringlet {

int32_t choose_token(const std::vector<float>& logits, const Sampling& sampling, Random& random) {
  if (!std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); })) {
    fail("the model's logits are not finite: its weights are damaged, or its training diverged");
  }
  const int64_t allowed = sampling.temperature == 0 ? 1
                          : sampling.top_k > 0      ? sampling.top_k
                                                    : std::ssize(logits);
  std::vector<int32_t> ids(logits.size());
  std::iota(ids.begin(), ids.end(), 0);
  const auto last = ids.begin() + std::min(allowed, std::ssize(ids));
  std::ranges::partial_sort(ids, last, {}, [&](int32_t id) { return std::pair(-logits[id], id); });
  ids.erase(last, ids.end());
  if (ids.size() == 1) return ids[0];

  std::vector<double> running_weights;
  running_weights.reserve(ids.size());
  double total = 0;
  for (const int32_t id : ids) {
    running_weights.push_back(total += std::exp((logits[id] - logits[ids[0]]) / sampling.temperature));
  }
  // The fewest tokens that reach `top_p`, then a point among those.
  const double nucleus = *std::ranges::lower_bound(running_weights, sampling.top_p * total);
  return ids[std::ranges::lower_bound(running_weights, random.uniform(0, nucleus)) - running_weights.begin()];
}

std::vector<int32_t> generate(const LanguageModel& model, const std::vector<int32_t>& prompt, int64_t most,
                              const std::vector<int32_t>& ends, const Sampling& sampling, Random random) {
  KeyValueCache cache(std::ssize(prompt) + most);
  std::vector<int32_t> continuation;
  for (std::vector<int32_t> unseen = prompt; std::ssize(continuation) < most;) {
    const int32_t next = choose_token(model.next_logits(unseen, cache).values(), sampling, random);
    if (std::ranges::count(ends, next) > 0) break;
    continuation.push_back(next);
    unseen = {next};
  }
  return continuation;
}

}  // namespace ringlet
