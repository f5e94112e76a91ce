#include <doctest/doctest.h>

#include <ringlet/core/batch_scope.hpp>
#include <ringlet/core/random.hpp>
#include <ringlet/layers/functional.hpp>
#include <tests/support/on_cpu.hpp>

using namespace ringlet;
using Floats = std::vector<float>;

namespace {

Tensor keys_of(const std::vector<int32_t>& keys) { return Tensor::from(keys, {std::ssize(keys)}); }
Floats mask_of(const Shape& shape) { return dropout(Tensor::full(shape, 1), 0.5F).values(); }

Floats mask_for(const std::vector<int32_t>& keys, const Shape& shape) {
  const BatchScope scope({}, keys_of(keys));
  return mask_of(shape);
}

}  // namespace

TEST_CASE_FIXTURE(OnCpu,
                  "a mask follows from the sample and the place within it, however rows are reshaped") {
  const Floats both = mask_for({5, 6}, {2, 48});
  CHECK(Floats(both.begin() + 48, both.end()) == mask_for({6}, {1, 48}));
  for (const Shape& shape : {Shape{96}, {8, 12}, {1, 96}, {2, 3, 4, 4}, {4, 2, 3, 4}, {6, 4, 4}}) {
    CHECK(mask_for({5, 6}, shape) == both);
  }
}

TEST_CASE_FIXTURE(OnCpu, "attention's masks follow from the sample where each is several tokens") {
  const Tensor qkv = Random({1}).normal_tensor({12, 6});
  const auto attend = [&](const std::vector<int32_t>& keys, int64_t first,
                          const std::vector<int32_t>& lengths) {
    const BatchScope scope({}, keys_of(keys));
    return causal_attention(qkv.view(first * 6, {12 - first, 6}), Sequences(lengths), 1, 0.5F).values();
  };
  const Floats both = attend({5, 6}, 0, {6, 6});
  CHECK(Floats(both.begin() + 12, both.end()) == attend({6}, 6, {6}));
  CHECK(attend({7}, 6, {6}) != attend({6}, 6, {6}));
}

TEST_CASE_FIXTURE(OnCpu, "a batch goes on with its own masks once another in its midst has ended") {
  Floats second;
  for (const bool interrupted : {false, true}) {
    const BatchScope training({}, keys_of({1}));
    const Floats first = mask_of({1, 64});
    if (interrupted) mask_for({2}, {1, 64});
    const Floats next = mask_of({1, 64});
    CHECK(next != first);
    if (interrupted) CHECK(next == second);
    second = next;
  }
}

TEST_CASE_FIXTURE(OnCpu, "without samples, masks and noise follow from seed, step and rank") {
  const auto drawn = [](uint64_t seed, int64_t step, int rank) {
    set_noise_rank(rank);
    const StepRandomness randomness(seed, step);
    return std::pair(mask_of({4, 16}), default_random().normal_tensor({4}).values());
  };
  const auto usual = drawn(1, 2, 0);
  for (const auto& other : {drawn(9, 2, 0), drawn(1, 9, 0), drawn(1, 2, 1)}) {
    CHECK(other.first != usual.first);
    CHECK(other.second != usual.second);
  }
  CHECK(drawn(1, 2, 0) == usual);
}
