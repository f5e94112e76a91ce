// Which classes a classifier took for which, and the mistakes that it was surest of.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace ringlet {

// The result does not depend on the order in which samples, or other Confusions, are added.
class Confusion {
 public:
  using Cell = std::pair<int32_t, int32_t>;  // the true class and the guess
  static constexpr size_t kMistakesKept = 24;

  struct Mistake {
    int64_t sample;
    int32_t truth, guess;
    // The other classes' probability over the guess's. It still ranks guesses whose probabilities round to 1.
    double doubt;

    double probability() const { return 1 / (1 + doubt); }
  };

  // The guess is the first of the largest logits. With a NaN among them there is none, and nothing is
  // counted.
  void add(int64_t sample, int32_t truth, std::span<const float> logits);
  Confusion& operator+=(const Confusion& other);

  int32_t classes() const { return classes_; }
  // Of the cells that are not empty.
  const std::map<Cell, int64_t>& counts() const { return counts_; }
  // The surest first.
  const std::vector<Mistake>& mistakes() const { return mistakes_; }

  // For another rank.
  std::string to_bytes() const;
  static Confusion from_bytes(const std::string& bytes);

 private:
  void consider(const Mistake& mistake);

  int32_t classes_ = 0;
  std::map<Cell, int64_t> counts_;
  std::vector<Mistake> mistakes_;
};

}  // namespace ringlet
