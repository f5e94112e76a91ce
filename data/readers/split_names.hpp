// What the name of a folder, file, array or column says about the split that it holds.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ringlet {

enum class Split { train, validation, test, unlabelled };

struct SplitWord {
  std::string_view word;
  Split split;
};

// Where a set has two names for one split, the earlier word wins.
std::span<const SplitWord> split_words();

// The runs of letters, in lower case: "x_Train2" and "xTrain" both give "x" and "train".
std::vector<std::string> words_of(std::string_view name);

struct SplitName {
  Split split;
  size_t rank;    // of its word among `split_words`
  bool is_plain;  // as "test_set" is: it says nothing else, so it cannot be a class as "test_tube" can
};

// Of several such words the last counts, as in "train_test_split_val".
std::optional<SplitName> split_in(std::string_view name);

}  // namespace ringlet
