// What a Loader's batches promise to those who keep them, and how an epoch ends.
#include <doctest/doctest.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include <ringlet/core/random.hpp>
#include <ringlet/data/loader.hpp>
#include <ringlet/layers/functional.hpp>
#include <tests/support/on_cpu.hpp>
#include <tests/support/seat.hpp>

namespace ringlet {
namespace {

using Sizes = std::vector<int64_t>;

// Sample n is one pixel of brightness n, with label n.
Dataset numbers(int32_t count) {
  auto images = std::make_shared<PackedImages>(ImageSize{1, 1, 1}, count);
  std::iota(images->at(0), images->at(count), 0);
  Dataset data{.images = images, .preprocessing = {.size = {1, 1, 1}}};
  for (int32_t index = 0; index < count; ++index) data.samples.push_back({index, index});
  return data;
}

Sizes batch_sizes(int64_t samples, const SamplerOptions& options) {
  Sampler sampler(samples, Seat(0, 1), options);
  Sizes sizes;
  for (sampler.seek(0); const auto draw = sampler.next();) sizes.push_back(std::ssize(draw->samples));
  return sizes;
}

TEST_CASE_FIXTURE(OnCpu, "a batch that is kept, or awaits its backward pass, is not overwritten") {
  Loader loader(numbers(6), Seat(0, 1), {.batch_size = 2, .shuffle = false});
  const Tensor weight = Tensor::full({1, 1}, 1).set_requires_grad(true);
  std::vector<Tensor> labels;
  Tensor total = Tensor::zeros({});
  for (const Batch& batch : loader.epoch(0)) {
    labels.push_back(batch.targets);
    total = total + sum(linear(flatten(batch.inputs), weight));
  }
  total.backward();
  CHECK(weight.grad().item() == doctest::Approx(15.0 / 255));
  CHECK(labels[0].values<int32_t>() == std::vector{0, 1});
}

TEST_CASE_FIXTURE(OnCpu, "batches lie in the same memory, kept or not") {
  Loader loader(numbers(6), Seat(0, 1), {.batch_size = 2});
  std::vector<const float*> places;
  Batch first;
  for (const Batch& batch : loader.epoch(0)) {
    if (places.empty()) first = batch;
    places.push_back(batch.inputs.data());
  }
  CHECK(places == std::vector(3, places[0]));
}

TEST_CASE_FIXTURE(OnCpu, "a loop that is left early leaves no batch in scope") {
  Loader loader(numbers(6), Seat(1, 2), {.batch_size = 2});
  for (const Batch& batch : loader.epoch(0)) {
    CHECK(BatchScope::share().fraction == batch.share.fraction);
    break;
  }
  CHECK_FALSE(BatchScope::share().known());
}

TEST_CASE_FIXTURE(OnCpu, "a label beyond the model's classes is named at the first batch") {
  Loader loader(numbers(6), Seat(0, 1), {.batch_size = 2, .shuffle = false});
  loader.seek(0);
  CHECK_THROWS_WITH(cross_entropy(Tensor::zeros({2, 4}), loader.next()->targets),
                    doctest::Contains("label 5"));
}

TEST_CASE("an order that is not stored is a new permutation in each epoch, and can be entered at any step") {
  const auto order_of = [](int64_t samples, int64_t epoch, int64_t position) {
    std::vector<int32_t> order(samples - position);
    for (const int rank : {0, 1}) {
      Sampler sampler(samples, Seat(rank, 2), {.batch_size = 2, .grad_accum = 2, .stores_order = false});
      size_t place = rank;
      for (sampler.seek(epoch, position); const auto draw = sampler.next();) {
        for (const int32_t sample : draw->samples) order.at(std::exchange(place, place + 2)) = sample;
      }
    }
    return order;
  };
  for (const int32_t samples : {1, 2, 3, 16, 17, 1000}) {
    std::vector<int32_t> all(samples);
    std::iota(all.begin(), all.end(), 0);
    CHECK(std::ranges::is_permutation(order_of(samples, 0, 0), all));
  }
  const std::vector<int32_t> first = order_of(1000, 0, 0);
  CHECK(order_of(1000, 1, 0) != first);
  CHECK(order_of(1000, 0, 400) == std::vector(first.begin() + 400, first.end()));
  // The first half of a shuffled order has about half of the lower numbers, give or take 8.
  const auto lower = std::count_if(first.begin(), first.begin() + 500, [](int32_t n) { return n < 500; });
  CHECK(std::abs(lower - 250) < 32);
}

TEST_CASE("a last step under half full is kept, evened out or dropped") {
  CHECK(batch_sizes(19, {.batch_size = 8}) == Sizes{8, 8, 3});
  CHECK(batch_sizes(19, {.batch_size = 8, .last_step = LastStep::even}) == Sizes{8, 6, 5});
  CHECK(batch_sizes(20, {.batch_size = 8, .last_step = LastStep::even}) == Sizes{8, 8, 4});
  CHECK(batch_sizes(9, {.batch_size = 8, .grad_accum = 2, .last_step = LastStep::even}) == Sizes{5, 4});
  CHECK(batch_sizes(23, {.batch_size = 8, .last_step = LastStep::drop}) == Sizes{8, 8});
  CHECK_THROWS_WITH(batch_sizes(7, {.batch_size = 8, .last_step = LastStep::drop}),
                    doctest::Contains("7 samples"));
}

TEST_CASE("the ranks' shares of every step add up to 1, in as many steps as were promised") {
  Random random({5});
  for (int trial = 0; trial < 200; ++trial) {
    CAPTURE(trial);
    const int ranks = 1 + static_cast<int>(random.below(4));
    const SamplerOptions options{.batch_size = 1 + random.below(4),
                                 .grad_accum = 1 + static_cast<int>(random.below(2)),
                                 .last_step = static_cast<LastStep>(trial % 3),
                                 .global_batch = trial % 2 * random.below(12)};
    const int64_t samples = options.step_size(ranks) + random.below(30);
    std::vector<double> shares(options.steps_per_epoch(samples, ranks));
    for (int rank = 0; rank < ranks; ++rank) {
      Sampler sampler(samples, Seat(rank, ranks), options);
      size_t step = 0;
      int64_t end = 0;
      for (sampler.seek(0); const auto draw = sampler.next();) {
        CHECK(std::ssize(draw->samples) <= options.batch_size);
        shares.at(step) += draw->place.share.fraction;
        end = draw->place.step_end;
        if (draw->place.ends_step) ++step;
      }
      CHECK(end == samples);
    }
    for (const double share : shares) CHECK(share == doctest::Approx(1));
  }
}

}  // namespace
}  // namespace ringlet
