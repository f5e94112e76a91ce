#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include <ringlet/core/error.hpp>
#include <ringlet/core/random.hpp>
#include <ringlet/train/confusion.hpp>

using namespace ringlet;
using Logits = std::vector<float>;

TEST_CASE("a guess is the first largest logit, and a NaN leaves none, as in count_hits") {
  Confusion confusion;
  confusion.add(0, 2, Logits{0, 5, 5});
  confusion.add(1, 0, Logits{9, NAN, 0});
  confusion.add(2, 2, Logits{INFINITY, 0, INFINITY});
  CHECK(confusion.counts() == std::map<Confusion::Cell, int64_t>{{{2, 0}, 1}, {{2, 1}, 1}});
  CHECK(confusion.mistakes().front().probability() == 0.5);
  CHECK_THROWS_AS(confusion.add(3, 3, Logits{0, 0, 0}), Error);
}

TEST_CASE("the surest mistakes are ranked where their probabilities round to 1, whichever rank met them") {
  Confusion even, odd;
  for (int sample = 0; sample < 100; ++sample) {
    (sample % 2 == 0 ? even : odd).add(sample, 0, Logits{0, static_cast<float>(100 + sample)});
  }
  even += Confusion::from_bytes(odd.to_bytes());
  CHECK(even.counts().at({0, 1}) == 100);
  REQUIRE(even.mistakes().size() == Confusion::kMistakesKept);
  int64_t expected = 99;
  for (const Confusion::Mistake& mistake : even.mistakes()) CHECK(mistake.sample == expected--);
}

TEST_CASE("the kept mistakes are the surest of all, in whatever order they come") {
  Random random({2});
  Confusion confusion;
  std::vector<std::pair<double, int64_t>> doubts;
  for (int sample = 0; sample < 300; ++sample) {
    Logits logits(5);
    for (float& logit : logits) logit = static_cast<float>(random.below(8));
    confusion.add(sample, 2, logits);
    Confusion alone;
    alone.add(sample, 2, logits);
    for (const Confusion::Mistake& mistake : alone.mistakes()) doubts.emplace_back(mistake.doubt, sample);
  }
  std::ranges::sort(doubts);
  for (size_t place = 0; place < Confusion::kMistakesKept; ++place) {
    CHECK(confusion.mistakes().at(place).sample == doubts.at(place).second);
  }
}
