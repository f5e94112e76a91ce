#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include <ringlet/core/error.hpp>
#include <ringlet/core/random.hpp>
#include <ringlet/core/read_ahead.hpp>
#include <ringlet/data/loader.hpp>
#include <tests/support/on_cpu.hpp>
#include <tests/support/seat.hpp>

namespace ringlet {
namespace {

constexpr ImageSize kSize{3, 5, 6};

// Each sample's label is its own number.
Dataset noise(int32_t count) {
  auto images = std::make_shared<PackedImages>(kSize, count);
  Random random({7});
  std::generate_n(images->at(0), count * kSize.bytes(), [&] { return random.below(256); });
  Dataset data{.images = images, .preprocessing = {kSize, 0, {0.1F, 0.2F, 0.3F}, {0.5F, 1, 2}}};
  for (int32_t index = 0; index < count; ++index) data.samples.push_back({index, index});
  return data;
}

// For each step, by where it ends: the inputs of each sample, from all ranks.
using Steps = std::map<int64_t, std::map<int32_t, std::vector<float>>>;

Steps load(const Dataset& data, int ranks, const LoaderOptions& options, int64_t epoch,
           int64_t position = 0) {
  Steps steps;
  for (int rank = 0; rank < ranks; ++rank) {
    Loader loader(data, Seat(rank, ranks), options);
    loader.epoch(epoch + 1).begin();  // leaves prefetched batches behind
    loader.seek(epoch, position);
    while (const Batch* batch = loader.next()) {
      const std::vector<float> inputs = batch->inputs.values();
      auto row = inputs.begin();
      for (const int32_t sample : batch->targets.values<int32_t>()) {
        CHECK(steps[batch->step_end].emplace(sample, std::vector(row, row + kSize.bytes())).second);
        row += kSize.bytes();
      }
    }
  }
  return steps;
}

TEST_CASE_FIXTURE(OnCpu, "the pictures that are fetched ahead are those of the rank's next batch") {
  const Dataset data = noise(50);
  const auto& images = static_cast<const PackedImages&>(*data.images);
  for (const int shards : {0, 4}) {
    Loader loader(data, Seat(1, 2), {.batch_size = 3, .shards = shards});
    loader.seek(0);
    loader.next();
    for (int step = 0; step < 5; ++step) {
      const std::vector<const uint8_t*> fetched = ReadAhead::of_this_thread().rows;
      std::vector<const uint8_t*> read;
      for (const int32_t sample : loader.next()->targets.values<int32_t>()) read.push_back(images.at(sample));
      CHECK(fetched == read);
    }
  }
}

TEST_CASE_FIXTURE(OnCpu, "a step is the same however ranks, accumulation and threads share it") {
  Random random({1});
  for (int trial = 0; trial < 30; ++trial) {
    CAPTURE(trial);
    const auto pick = [&](int most) { return 1 + static_cast<int>(random.below(most)); };
    const Dataset data = noise(pick(40));
    const int ranks = pick(4);
    const LoaderOptions shared{.batch_size = pick(4),
                               .grad_accum = pick(2),
                               .seed = random.bits(),
                               .augmentation = {trial % 3 == 1, trial % 3, trial % 3 > 0},
                               .workers = pick(4) - 1};
    const int64_t step = ranks * shared.batch_size * shared.grad_accum;
    Steps expected = load(data, 1, {step, 1, true, shared.seed, shared.augmentation, 0}, trial);
    CHECK(load(data, ranks, shared, trial) == expected);

    std::set<int32_t> seen;
    for (const auto& [end, samples] : expected) {
      for (const auto& [sample, inputs] : samples) seen.insert(sample);
      CHECK(std::ssize(seen) == end);
    }
    CHECK(std::ssize(seen) == data.size());
    expected.erase(expected.begin());
    CHECK(load(data, ranks, shared, trial, step) == expected);
  }
}

TEST_CASE_FIXTURE(OnCpu, "each epoch has its own order and its own augmentation") {
  const Dataset data = noise(20);
  CHECK(load(data, 1, {.batch_size = 5}, 0) != load(data, 1, {.batch_size = 5}, 1));
  const LoaderOptions in_order{.shuffle = false, .augmentation = {.shift = 2}};
  CHECK(load(data, 1, in_order, 0) != load(data, 1, in_order, 1));
}

TEST_CASE_FIXTURE(OnCpu, "inputs are normalized by channel") {
  Dataset data = noise(9);
  data.samples.erase(data.samples.begin(), data.samples.begin() + 4);
  Image scratch;
  const uint8_t* pixels = data.images->get(6, scratch).pixels;
  const std::vector<float> inputs = load(data, 2, {}, 0).at(5).at(6);
  for (int i = 0; i < kSize.bytes(); ++i) {
    const int channel = i % 3;
    const double expected =
        (pixels[i] / 255.0 - data.preprocessing.mean[channel]) / data.preprocessing.deviation[channel];
    CHECK(inputs[channel * 30 + i / 3] == doctest::Approx(expected).epsilon(1e-6));
  }
}

TEST_CASE_FIXTURE(OnCpu, "a worker's error comes out with its batch") {
  struct Failing : Images {
    ImageView get(int64_t index, Image& scratch) const override {
      if (index == 5) fail<InputError>("image 5");
      return scratch = Image(kSize);
    }
  };
  Dataset data = noise(12);
  data.images = std::make_shared<Failing>();
  Loader loader(data, Seat(0, 1), {.batch_size = 4, .shuffle = false, .workers = 3});
  CHECK(loader.epoch(0).begin().batch != nullptr);
  CHECK_THROWS_WITH_AS(loader.next(), "image 5", InputError);
}

TEST_CASE_FIXTURE(OnCpu, "a data set that is not filled in is refused") {
  const Seat seat(0, 1);
  Dataset data = noise(3);
  CHECK_THROWS_WITH(Loader(data, seat, {.augmentation = {.shift = -1}}), doctest::Contains("shift -1"));
  data.preprocessing.size.channels = 4;
  CHECK_THROWS_WITH(Loader(data, seat), doctest::Contains("[4, 5, 6]"));
  data.preprocessing = {};
  CHECK_THROWS_WITH(Loader(data, seat), doctest::Contains("[1, 0, 0]"));
  data.images = nullptr;
  CHECK_THROWS_WITH(Loader(data, seat), doctest::Contains("no images"));
}

TEST_CASE_FIXTURE(OnCpu, "mixing weighs each sample with the one before it, by the pixels that it gives") {
  const Dataset data = noise(5);
  const auto plain = load(data, 1, {.batch_size = 5}, 0).at(5);
  for (const Mixing mixing : {Mixing{.mixup = 1}, Mixing{.cutmix = 1}}) {
    Loader loader(data, Seat(1, 2), {.batch_size = 3, .shuffle = false, .mixing = mixing});
    float most = 0;
    for (int epoch = 0; epoch < 10; ++epoch) {
      loader.seek(epoch);
      const Batch& batch = *loader.next();
      REQUIRE(batch.targets.values<int32_t>() == std::vector{1, 3});
      REQUIRE(batch.partner_targets.values<int32_t>() == std::vector{0, 2});
      const float weight = batch.partner_weight.item();
      const std::vector<float> inputs = batch.inputs.values(), &own = plain.at(3), &partner = plain.at(2);
      float pasted = 0, equal = 0;
      for (size_t at = 0; at < own.size(); ++at) {
        const float value = inputs[own.size() + at];
        const float share = mixing.mixup > 0 ? weight : static_cast<float>(value != own[at]);
        REQUIRE(value == doctest::Approx(std::lerp(own[at], partner[at], share)));
        pasted += share;
        equal += static_cast<float>(own[at] == partner[at]);
      }
      CHECK(std::abs(weight * static_cast<float>(own.size()) - pasted) < equal + 1e-3);
      most = std::max(most, weight);
    }
    CHECK(most > 0.2);
  }
}

TEST_CASE("mixup's weight has the variance of Beta(alpha, alpha)") {
  constexpr int kDraws = 4000;
  for (const double alpha : {0.001, 0.2, 1.0, 30.0}) {
    double squares = 0;
    for (uint32_t key = 0; key < kDraws; ++key) {
      squares += std::pow(draw_mix({.mixup = alpha}, kSize, key).partner_weight - 0.5, 2);
    }
    CHECK(std::abs(squares / kDraws * 4 * (2 * alpha + 1) - 1) < 0.07);
  }
}

}  // namespace
}  // namespace ringlet
