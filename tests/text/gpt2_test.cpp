// What frozen blocks cost, and how tokens are sampled.
#include <doctest/doctest.h>

#include <cmath>

#include <apps/language/generate.hpp>
#include <apps/language/language_task.hpp>
#include <ringlet/core/error.hpp>
#include <ringlet/core/tensor_state.hpp>
#include <ringlet/layers/models/gpt2.hpp>
#include <tests/support/on_cpu.hpp>

namespace ringlet {
namespace {

// The ops that a result keeps for its backward pass, along the longest path to it.
int recorded_depth(const Tensor& result) {
  if (result.state().node == nullptr) return 0;
  int deepest = 0;
  for (const Tensor& input : result.state().node->inputs) deepest = std::max(deepest, recorded_depth(input));
  return deepest + 1;
}

int depth_of_model(int blocks, int first_trainable) {
  Gpt2Config config;
  config.vocabulary_size = config.positions = config.width = config.inner_width = 8;
  config.blocks = blocks;
  config.heads = 2;
  Gpt2 model(config);
  for (const NamedTensor& named : model.state()) named.tensor.copy_from(Tensor::zeros(named.tensor.shape()));
  model.freeze_below(first_trainable);
  PackedRows rows;
  const std::vector<int32_t> ids = {1, 2, 3};
  rows.append({ids});
  return recorded_depth(model.states(tokens_of(rows)));
}

TEST_CASE_FIXTURE(OnCpu, "frozen blocks leave nothing for the backward pass") {
  CHECK(depth_of_model(4, 4) == 1);
  CHECK(depth_of_model(4, 3) == depth_of_model(1, 0));
  CHECK(depth_of_model(4, 2) > depth_of_model(4, 3));
}

TEST_CASE("a configuration knows its size before a model is made") {
  CHECK(Gpt2Config().parameters() == 124'439'808);
}

TEST_CASE("tokens are drawn as often as the temperature, top-k and top-p say") {
  const std::vector<float> logits = {std::log(0.1F), std::log(0.4F), std::log(0.2F), std::log(0.3F)};
  const auto check_shares = [&](const Sampling& sampling, const std::vector<double>& expected) {
    constexpr int kDraws = 4000;
    Random random({5});
    std::vector<double> shares(logits.size());
    for (int draw = 0; draw < kDraws; ++draw) {
      shares.at(choose_token(logits, sampling, random)) += 1.0 / kDraws;
    }
    for (size_t id = 0; id < shares.size(); ++id) {
      const double deviation = std::sqrt(expected[id] * (1 - expected[id]) / kDraws);
      CHECK(std::abs(shares[id] - expected[id]) <= 4 * deviation + 1e-9);
    }
  };
  check_shares({}, {0, 1, 0, 0});
  check_shares({.temperature = 1}, {0.1, 0.4, 0.2, 0.3});
  check_shares({.temperature = 0.5}, {1 / 30., 16 / 30., 4 / 30., 9 / 30.});
  check_shares({.temperature = 1, .top_k = 3}, {0, 4 / 9., 2 / 9., 3 / 9.});
  check_shares({.temperature = 1, .top_p = 0.6}, {0, 4 / 7., 0, 3 / 7.});
  check_shares({.temperature = 1, .top_p = 0}, {0, 1, 0, 0});

  Random random({6});
  CHECK_THROWS_AS(choose_token({0, NAN}, {}, random), Error);
}

}  // namespace
}  // namespace ringlet
