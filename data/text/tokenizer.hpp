// GPT-2's byte-level byte-pair encoding (BPE).
//
// Added tokens, such as <|endoftext|>, are cut out of the text first. A pattern splits the rest into words.
// Each word starts as one token for each byte. Neighbours then merge, in the order that was learnt.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include <ringlet/data/text/pattern.hpp>

namespace ringlet {

struct AddedToken {
  int32_t id = 0;
  bool strips_left = false, strips_right = false;  // it swallows the white space on that side
  bool single_word = false;                        // it counts only between other words
  bool is_special = false;
};

using AddedTokens = std::map<std::string, AddedToken, std::less<>>;  // by their text

// A tokenizer as its files describe it. They spell each byte as one printable character: a space is Ġ.
struct Vocabulary {
  std::unordered_map<std::string, int32_t> ids;
  std::vector<std::pair<std::string, std::string>> merges;
  AddedTokens added;
  std::string end_of_text = "<|endoftext|>";
  bool adds_prefix_space = false;
  bool splits_special = false;  // a special token's spelling is plain text
};

class Tokenizer {
 public:
  explicit Tokenizer(const Vocabulary& vocabulary);

  // Throws an InputError unless `text` is valid UTF-8.
  std::vector<int32_t> encode(std::string_view text);
  // Bytes that do not make a whole character become U+FFFD.
  std::string decode(std::span<const int32_t> ids) const;

  int32_t end_of_text() const { return end_of_text_; }
  // Its spelling, or nothing if no text encodes to it.
  std::string end_mark() const { return splits_special_ ? "" : bytes_of_.at(end_of_text_); }

 private:
  struct Merge {
    int32_t rank, id;
  };

  // The longest that starts there, or null.
  const AddedTokens::value_type* added_token_at(std::string_view text, size_t at) const;
  void encode_words(std::string_view text, std::vector<int32_t>& ids);
  void encode_word(std::string_view word, std::vector<int32_t>& ids) const;
  // Appends the tokens that begin in the first `most` bytes, and returns how many bytes they cover.
  size_t merge_bytes(std::string_view bytes, size_t most, std::vector<int32_t>& ids) const;

  std::array<std::optional<int32_t>, 256> byte_ids_;
  std::unordered_map<uint64_t, Merge> merges_;  // by the pair of ids
  std::unordered_map<int32_t, std::string> bytes_of_;
  AddedTokens added_;
  std::array<std::set<size_t, std::greater<>>, 256> added_lengths_;  // by their first byte
  Pattern word_pattern_, after_word_, before_word_;
  int32_t end_of_text_ = 0;
  bool adds_prefix_space_, splits_special_;
};

// Reads a Hugging Face folder's tokenizer.json, or else its vocab.json and merges.txt, as AutoTokenizer does.
// The runs of checkpoint format 1 took `add_prefix_space` from any file, and knew no `split_special_tokens`.
Tokenizer load_tokenizer(const std::string& folder, bool as_in_format_1 = false);

// The files that a folder's tokenizer may consist of.
inline constexpr const char* kTokenizerFiles[] = {
    "tokenizer.json",          "vocab.json",       "merges.txt", "tokenizer_config.json",
    "special_tokens_map.json", "added_tokens.json"};

}  // namespace ringlet
