#include <ringlet/data/text/tokenizer.hpp>

#include <algorithm>
#include <functional>
#include <queue>

#include <ringlet/core/error.hpp>
#include <ringlet/core/random.hpp>
#include <ringlet/data/encoding.hpp>
#include <ringlet/data/text/unicode.hpp>

namespace ringlet {
namespace {

// Unicode's White_Space. PCRE2's \s would add U+180E.
constexpr const char* kSpaces = R"(\t-\r\x{85}\p{Z})";
// Hugging Face knows Unicode 16, and Debian 12's PCRE2 only 14. The ranges are what came in between.
constexpr const char* kLetters =
    R"(\p{L}\x{1C89}\x{1C8A}\x{A7CB}-\x{A7CD}\x{A7DA}-\x{A7DC}\x{105C0}-\x{105F3}\x{10D4A}-\x{10D65})"
    R"(\x{10D6F}-\x{10D85}\x{10EC2}-\x{10EC4}\x{1123F}\x{11240}\x{11380}-\x{11389}\x{1138B}\x{1138E})"
    R"(\x{11390}-\x{113B5}\x{113B7}\x{113D1}\x{113D3}\x{11BC0}-\x{11BE0}\x{11F02}\x{11F04}-\x{11F10})"
    R"(\x{11F12}-\x{11F33}\x{1342F}\x{13441}-\x{13446}\x{13460}-\x{143FA}\x{16100}-\x{1611D})"
    R"(\x{16D40}-\x{16D6C}\x{18CFF}\x{1B132}\x{1B155}\x{1DF25}-\x{1DF2A}\x{1E030}-\x{1E06D})"
    R"(\x{1E4D0}-\x{1E4EB}\x{1E5D0}-\x{1E5ED}\x{1E5F0}\x{2B739}\x{2EBF0}-\x{2EE5D}\x{31350}-\x{323AF})";
constexpr const char* kNumbers =
    R"(\p{N}\x{10D40}-\x{10D49}\x{116D0}-\x{116E3}\x{11BF0}-\x{11BF9}\x{11F50}-\x{11F59}\x{16130}-\x{16139})"
    R"(\x{16D70}-\x{16D79}\x{1CCF0}-\x{1CCF9}\x{1D2C0}-\x{1D2D3}\x{1E4F0}-\x{1E4F9}\x{1E5F1}-\x{1E5FA})";

// A contraction; a run of letters, of numbers or of signs, with the space before it; or white space.
std::string word_expression() {
  return fmt::format("'(?:[stmd]|re|ve|ll)| ?[{0}]+| ?[{1}]+| ?[^{0}{1}{2}]+|[{2}]+(?![^{2}])|[{2}]+",
                     kLetters, kNumbers, kSpaces);
}

// Matches, with no width, beside a character that Hugging Face counts as part of a word.
std::string word_character_expression(const char* side) {
  return fmt::format(R"(\G(?{}[{}\p{{M}}\p{{Nd}}\p{{Nl}}\p{{Pc}}\x{{200C}}\x{{200D}}]))", side, kLetters);
}

// A token that is not spelled in the bytes' characters stands for itself.
std::string bytes_of(const std::string& token,
                     const std::unordered_map<std::string, char>& byte_by_spelling) {
  std::string bytes;
  for (size_t start = 0; start < token.size();) {
    const size_t length = static_cast<unsigned char>(token[start]) < 0x80 ? 1 : 2;
    const auto byte = byte_by_spelling.find(token.substr(start, length));
    if (byte == byte_by_spelling.end()) return token;
    bytes += byte->second;
    start += length;
  }
  return bytes;
}

uint64_t pair_of(int32_t left, int32_t right) {
  return uint64_t{static_cast<uint32_t>(left)} << 32 | static_cast<uint32_t>(right);
}

// A splitter's expression, with Hugging Face's letters, numbers and white space in place of PCRE2's.
Pattern compile_splitter(std::string_view expression) {
  constexpr std::pair<std::string_view, const char*> kClasses[] = {
      {R"(\p{L})", kLetters}, {R"(\p{N})", kNumbers}, {R"(\s)", kSpaces}};
  std::string result;
  for (bool in_brackets = false; !expression.empty();) {
    const auto* known =
        std::ranges::find_if(kClasses, [&](const auto& each) { return expression.starts_with(each.first); });
    std::string_view taken = expression.substr(0, expression[0] == '\\' ? 2 : 1);
    if (known != std::end(kClasses)) {
      taken = known->first;
      result += in_brackets ? known->second : fmt::format("[{}]", known->second);
    } else {
      result += taken == R"(\S)" && !in_brackets ? fmt::format("[^{}]", kSpaces) : std::string(taken);
    }
    in_brackets = taken == "[" || (in_brackets && taken != "]");
    expression.remove_prefix(taken.size());
  }
  return Pattern(result);
}

uint64_t fingerprint_of(const Vocabulary& vocabulary) {
  uint64_t hash = 0;
  const auto add = [&](const std::string& text, uint64_t number) {
    hash = Random({hash, std::hash<std::string>()(text), number}).bits();
  };
  for (const auto& [token, id] : vocabulary.ids) {  // in no order
    hash += Random({std::hash<std::string>()(token), static_cast<uint64_t>(id)}).bits();
  }
  for (const auto& [left, right] : vocabulary.merges) add(left + right, left.size());
  for (const auto& [text, token] : vocabulary.added) {
    add(fmt::format("{} {} {} {} {}", text, token.strips_left, token.strips_right, token.single_word,
                    token.is_special),
        token.id);
  }
  for (const std::string& expression : vocabulary.splitters) add(expression, 0);
  for (const int32_t id : vocabulary.start_ids) add("", id);
  add(fmt::format("{} {} {} {} {}", vocabulary.end_of_text, vocabulary.adds_prefix_space,
                  vocabulary.splits_words, vocabulary.prefers_whole_words, vocabulary.splits_special),
      0);
  return hash;
}

}  // namespace

// Printable bytes stand for themselves, and the others for the characters from U+0100 on.
std::array<std::string, 256> byte_spellings() {
  std::array<std::string, 256> spellings;
  char32_t substitute = 0x100;
  for (char32_t byte = 0; byte < 256; ++byte) {
    const bool printable = (byte > ' ' && byte <= '~') || (byte > 0xA0 && byte != 0xAD);
    append_utf8(spellings[byte], printable ? byte : substitute++);
  }
  return spellings;
}

// A text's ids so far. Most words come again, so it remembers where the ids of each first stood.
struct Tokenizer::Encoding {
  std::vector<int32_t> ids;
  std::unordered_map<std::string, std::pair<size_t, size_t>> known;
};

Tokenizer::Tokenizer(const Vocabulary& vocabulary)
    : added_(vocabulary.added),
      word_pattern_(word_expression()),
      after_word_(word_character_expression("<=")),
      before_word_(word_character_expression("=")),
      start_ids_(vocabulary.start_ids),
      adds_prefix_space_(vocabulary.adds_prefix_space),
      splits_words_(vocabulary.splits_words),
      splits_special_(vocabulary.splits_special),
      fingerprint_(fingerprint_of(vocabulary)) {
  for (const std::string& expression : vocabulary.splitters)
    splitters_.push_back(compile_splitter(expression));
  const std::array<std::string, 256> spellings = byte_spellings();
  std::unordered_map<std::string, char> byte_by_spelling;
  for (int byte = 0; byte < 256; ++byte) {
    byte_by_spelling[spellings[byte]] = static_cast<char>(byte);
    if (vocabulary.ids.contains(spellings[byte])) byte_ids_[byte] = vocabulary.ids.at(spellings[byte]);
  }
  for (const auto& [token, id] : vocabulary.ids) {
    if (!bytes_of_.emplace(id, bytes_of(token, byte_by_spelling)).second) {
      fail<InputError>("the vocabulary gives the id {} to two tokens", id);
    }
    if (vocabulary.prefers_whole_words) whole_words_[bytes_of_[id]] = id;
  }

  int32_t rank = 0;
  for (const auto& [left, right] : vocabulary.merges) {
    const auto id_of = [&](const std::string& token) {
      const auto found = vocabulary.ids.find(token);
      if (found == vocabulary.ids.end()) {
        fail<InputError>("merge {} needs the token '{}', which the vocabulary lacks", rank + 1, token);
      }
      return found->second;
    };
    merges_[pair_of(id_of(left), id_of(right))] = {rank, id_of(left + right)};
    ++rank;
  }

  for (const auto& [text, token] : added_) {
    added_lengths_[static_cast<unsigned char>(text.at(0))].insert(text.size());
    bytes_of_[token.id] = text;
  }
  if (!added_.contains(vocabulary.end_of_text)) {
    fail<InputError>("the end-of-text token {} is not among the tokens", vocabulary.end_of_text);
  }
  end_of_text_ = added_.at(vocabulary.end_of_text).id;
}

std::vector<int32_t> Tokenizer::encode(std::string_view text) const {
  if (find_invalid_utf8(text) != text.npos) fail<InputError>("the text '{}' is not UTF-8", repair_utf8(text));
  Encoding encoding;
  size_t done = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const AddedTokens::value_type* added = added_token_at(text, at);
    if (added == nullptr) continue;
    const auto& [spelling, token] = *added;
    const size_t end = at + spelling.size();
    if ((token.is_special && splits_special_) ||
        (token.single_word && (after_word_.find(text, at) || before_word_.find(text, end)))) {
      at = end - 1;
      continue;
    }
    const std::string_view before = text.substr(done, at - done), after = text.substr(end);
    encode_pieces(token.strips_left ? without_trailing_space(before) : before, 0, encoding);
    encoding.ids.push_back(token.id);
    done = text.size() - (token.strips_right ? without_leading_space(after) : after).size();
    at = done - 1;
  }
  encode_pieces(text.substr(done), 0, encoding);
  return std::move(encoding.ids);
}

std::vector<int32_t> Tokenizer::encode_from_start(std::string_view text) const {
  std::vector<int32_t> ids = encode(text);
  ids.insert(ids.begin(), start_ids_.begin(), start_ids_.end());
  return ids;
}

int64_t Tokenizer::size() const {
  return std::ranges::max_element(bytes_of_, {}, [](const auto& token) { return token.first; })->first + 1;
}

const AddedTokens::value_type* Tokenizer::added_token_at(std::string_view text, size_t at) const {
  for (const size_t length : added_lengths_[static_cast<unsigned char>(text[at])]) {
    if (const auto found = added_.find(text.substr(at, length)); found != added_.end()) return &*found;
  }
  return nullptr;
}

void Tokenizer::encode_pieces(std::string_view text, size_t splitter, Encoding& encoding) const {
  if (text.empty()) return;
  if (splitter == splitters_.size()) return encode_words(text, encoding);
  size_t done = 0;
  while (const std::optional<std::string_view> match = splitters_[splitter].find(text, done)) {
    if (match->empty()) fail<InputError>("the tokenizer's Split pattern matches an empty text");
    const size_t start = match->data() - text.data();
    encode_pieces(text.substr(done, start - done), splitter + 1, encoding);
    encode_pieces(*match, splitter + 1, encoding);
    done = start + match->size();
  }
  encode_pieces(text.substr(done), splitter + 1, encoding);
}

void Tokenizer::encode_words(std::string_view text, Encoding& encoding) const {
  if (adds_prefix_space_ && text[0] != ' ') return encode_words(" " + std::string(text), encoding);
  std::vector<int32_t>& ids = encoding.ids;
  if (merges_.empty() && whole_words_.empty()) {  // then it does not matter where words end
    for (const unsigned char byte : text) {
      if (byte_ids_[byte]) ids.push_back(*byte_ids_[byte]);
    }
    return;
  }
  for (size_t start = 0; start < text.size();) {
    // Every character is in a word.
    const std::string word(splits_words_ ? word_pattern_.find(text, start).value() : text);
    start += word.size();
    if (const auto known = encoding.known.find(word); known != encoding.known.end()) {
      for (size_t at = known->second.first; at < known->second.second; ++at) ids.push_back(ids[at]);
      continue;
    }
    const size_t first = ids.size();
    if (const auto whole = whole_words_.find(word); whole != whole_words_.end()) {
      ids.push_back(whole->second);
    } else {
      encode_word(word, ids);
    }
    constexpr size_t kMostKnown = 1 << 16, kLongestKnown = 64;
    if (encoding.known.size() < kMostKnown && word.size() <= kLongestKnown) {
      encoding.known.emplace(word, std::pair(first, ids.size()));
    }
  }
}

// Merging takes 40 bytes of memory for each byte, so a very long word goes through a window. No merge crosses
// a border between tokens, so the rest can start afresh at one. The margin is far longer than the few tokens
// that the window's end can change.
void Tokenizer::encode_word(std::string_view word, std::vector<int32_t>& ids) const {
  constexpr size_t kWindow = size_t{64} << 10, kMargin = size_t{8} << 10;
  while (word.size() > kWindow)
    word.remove_prefix(merge_bytes(word.substr(0, kWindow), kWindow - kMargin, ids));
  merge_bytes(word, word.size(), ids);
}

// The tokens form a linked list and the possible merges a heap, so n bytes take n log n steps.
size_t Tokenizer::merge_bytes(std::string_view bytes, size_t most, std::vector<int32_t>& ids) const {
  constexpr int32_t kMergedAway = -1;
  struct Link {
    int32_t id;
    uint32_t start;
    int64_t previous, next;
  };
  std::vector<Link> links;
  links.reserve(bytes.size());
  for (uint32_t at = 0; at < bytes.size(); ++at) {
    // As in Hugging Face, a byte that the vocabulary lacks is left out.
    const std::optional<int32_t>& id = byte_ids_[static_cast<unsigned char>(bytes[at])];
    if (id) links.push_back({*id, at, std::ssize(links) - 1, std::ssize(links) + 1});
  }
  const int64_t end = std::ssize(links);

  const auto merge_at = [&](int64_t left) -> const Merge* {
    if (left < 0 || links[left].next == end) return nullptr;
    const auto merge = merges_.find(pair_of(links[left].id, links[links[left].next].id));
    return merge != merges_.end() ? &merge->second : nullptr;
  };
  using Candidate = std::pair<int32_t, int64_t>;  // the rank, then the place of the left token
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates;
  const auto consider = [&](int64_t left) {
    if (const Merge* merge = merge_at(left)) candidates.emplace(merge->rank, left);
  };

  for (int64_t left = 0; left < end; ++left) consider(left);
  while (!candidates.empty()) {
    const auto [rank, left] = candidates.top();
    candidates.pop();
    const Merge* merge = merge_at(left);
    if (merge == nullptr || merge->rank != rank) continue;  // one of the two has merged since
    Link& right = links[links[left].next];
    links[left].id = merge->id;
    links[left].next = right.next;
    if (right.next != end) links[right.next].previous = left;
    right.id = kMergedAway;
    consider(links[left].previous);
    consider(left);
  }
  int64_t link = 0;
  for (; link != end && links[link].start < most; link = links[link].next) ids.push_back(links[link].id);
  return link == end ? bytes.size() : links[link].start;
}

std::string Tokenizer::decode(std::span<const int32_t> ids) const {
  std::string bytes;
  for (const int32_t id : ids) {
    // A model's table may be padded with ids that have no text.
    if (const auto found = bytes_of_.find(id); found != bytes_of_.end()) bytes += found->second;
  }
  return repair_utf8(bytes);
}

}  // namespace ringlet
