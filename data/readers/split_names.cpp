#include <ringlet/data/readers/split_names.hpp>

#include <algorithm>
#include <cctype>

namespace ringlet {
namespace {

using enum Split;

constexpr SplitWord kSplitWords[] = {{"training", train},
                                     {"train", train},
                                     {"test", test},
                                     {"t10k", test},
                                     {"testing", test},
                                     {"holdout", test},
                                     {"val", validation},
                                     {"valid", validation},
                                     {"validation", validation},
                                     {"validate", validation},
                                     {"eval", validation},
                                     {"evaluation", validation},
                                     {"dev", validation},
                                     {"pred", unlabelled},
                                     {"predict", unlabelled},
                                     {"prediction", unlabelled},
                                     {"unlabeled", unlabelled},
                                     {"unlabelled", unlabelled}};

constexpr std::string_view kFillers[] = {"",        "set",      "data",   "dataset", "split",   "seg",
                                         "images",  "image",    "imgs",   "img",     "photos",  "files",
                                         "samples", "pictures", "labels", "public",  "private", "final",
                                         "single",  "dir",      "folder"};

bool is_filler(std::string_view word) { return std::ranges::count(kFillers, word) > 0; }

}  // namespace

std::span<const SplitWord> split_words() { return kSplitWords; }

std::vector<std::string> words_of(std::string_view name) {
  std::vector<std::string> words;
  const auto is_letter = [](unsigned char letter) { return std::isalpha(letter) != 0 || letter >= 0x80; };
  unsigned char before = ' ';
  for (const unsigned char letter : name) {
    if (is_letter(letter)) {
      if (!is_letter(before) || (std::islower(before) != 0 && std::isupper(letter) != 0)) {
        words.emplace_back();
      }
      words.back() += static_cast<char>(std::tolower(letter));
    }
    before = letter;
  }
  return words;
}

std::optional<SplitName> split_in(std::string_view name) {
  std::optional<SplitName> found;
  int telling_words = 0;
  for (const std::string& word : words_of(name)) {
    if (!is_filler(word)) ++telling_words;
    for (size_t rank = 0; rank < std::size(kSplitWords); ++rank) {
      const auto& [known, split] = kSplitWords[rank];
      if (word.starts_with(known) && is_filler(std::string_view(word).substr(known.size()))) {
        found = {split, rank};
      }
    }
  }
  if (found) found->is_plain = telling_words == 1;
  return found;
}

}  // namespace ringlet
