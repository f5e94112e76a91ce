#include <doctest/doctest.h>

#include <cmath>
#include <vector>

#include <ringlet/core/error.hpp>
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
