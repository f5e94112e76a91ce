// Byte-level byte-pair encoding (BPE), as GPT-2 has it.
//
// Added tokens, such as <|endoftext|>, are cut out of the text first. Patterns split the rest into words.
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
  std::vector<int32_t> start_ids;      // what goes before every text
  std::vector<std::string> splitters;  // expressions, whose matches are cut out as pieces, one after another
  bool adds_prefix_space = false;      // to each piece
  bool splits_words = true;            // each piece is split by GPT-2's expression
  bool prefers_whole_words = false;    // a word that is a token needs no merges
  bool splits_special = false;         // a special token's spelling is plain text
};

// How a vocabulary spells each byte.
std::array<std::string, 256> byte_spellings();

// Several threads may use one at once.
class Tokenizer {
 public:
  explicit Tokenizer(const Vocabulary& vocabulary);

  // Throws an InputError unless `text` is valid UTF-8.
  std::vector<int32_t> encode(std::string_view text) const;
  // The same after `start_ids`, as a model expects a text from its beginning.
  std::vector<int32_t> encode_from_start(std::string_view text) const;
  // Bytes that do not make a whole character become U+FFFD.
  std::string decode(std::span<const int32_t> ids) const;

  int32_t end_of_text() const { return end_of_text_; }
  // Its spelling, or nothing if no text encodes to it.
  std::string end_mark() const { return splits_special_ ? "" : bytes_of_.at(end_of_text_); }
  // The highest id, plus one.
  int64_t size() const;
  // Equal for tokenizers that give the same ids.
  uint64_t fingerprint() const { return fingerprint_; }

 private:
  struct Merge {
    int32_t rank, id;
  };
  struct Encoding;

  // The longest that starts there, or null.
  const AddedTokens::value_type* added_token_at(std::string_view text, size_t at) const;
  // From the splitter of this number on.
  void encode_pieces(std::string_view text, size_t splitter, Encoding& encoding) const;
  void encode_words(std::string_view text, Encoding& encoding) const;
  void encode_word(std::string_view word, std::vector<int32_t>& ids) const;
  // Appends the tokens that begin in the first `most` bytes, and returns how many bytes they cover.
  size_t merge_bytes(std::string_view bytes, size_t most, std::vector<int32_t>& ids) const;

  std::array<std::optional<int32_t>, 256> byte_ids_;
  std::unordered_map<uint64_t, Merge> merges_;  // by the pair of ids
  std::unordered_map<int32_t, std::string> bytes_of_;
  AddedTokens added_;
  std::array<std::set<size_t, std::greater<>>, 256> added_lengths_;  // by their first byte
  std::unordered_map<std::string, int32_t> whole_words_;             // empty unless they are preferred
  std::vector<Pattern> splitters_;
  Pattern word_pattern_, after_word_, before_word_;
  std::vector<int32_t> start_ids_;
  int32_t end_of_text_ = 0;
  bool adds_prefix_space_, splits_words_, splits_special_;
  uint64_t fingerprint_;
};

// Reads a Hugging Face folder's tokenizer.json, or else its vocab.json and merges.txt, as AutoTokenizer does.
// The runs of checkpoint format 1 took `add_prefix_space` from any file, and knew no `split_special_tokens`.
Tokenizer load_tokenizer(const std::string& folder, bool as_in_format_1 = false);

// One token for each byte, whose id is the byte's value, and the end of text as 256.
Tokenizer byte_tokenizer();
// Its Hugging Face files, by name.
std::map<std::string, std::string> byte_tokenizer_files();

// The files that a folder's tokenizer may consist of.
inline constexpr const char* kTokenizerFiles[] = {
    "tokenizer.json",          "vocab.json",        "merges.txt",         "tokenizer_config.json",
    "special_tokens_map.json", "added_tokens.json", "chat_template.jinja"};

}  // namespace ringlet
