// Seeded properties of the tokenizer, the table readers and the split.
#include <doctest/doctest.h>

#include <algorithm>
#include <set>

#include <ringlet/core/error.hpp>
#include <ringlet/core/random.hpp>
#include <ringlet/data/encoding.hpp>
#include <ringlet/data/text/corpus.hpp>
#include <ringlet/data/text/unicode.hpp>

namespace ringlet {
namespace {

std::string random_text(Random& random, std::string_view alphabet, int64_t longest) {
  std::string text(random.below(longest + 1), ' ');
  for (char& c : text) c = alphabet[random.below(std::ssize(alphabet))];
  return text;
}

// The definition: merge the leftmost pair of the earliest merge, until none is left.
std::vector<int32_t> encode_plainly(const std::string& word, const Vocabulary& vocabulary) {
  std::vector<std::string> tokens;
  for (const char c : word) tokens.emplace_back(1, c);
  for (auto merge = vocabulary.merges.begin(); merge != vocabulary.merges.end();) {
    const auto left = std::ranges::adjacent_find(
        tokens, [&](const auto& a, const auto& b) { return a == merge->first && b == merge->second; });
    if (left == tokens.end()) {
      ++merge;
      continue;
    }
    *left += left[1];
    tokens.erase(left + 1);
    merge = vocabulary.merges.begin();
  }
  std::vector<int32_t> ids(tokens.size());
  std::ranges::transform(tokens, ids.begin(),
                         [&](const std::string& token) { return vocabulary.ids.at(token); });
  return ids;
}

TEST_CASE("the heap of merges gives what the definition gives") {
  Random random({1});
  Vocabulary vocabulary{.ids = {{"a", 0}, {"b", 1}}, .added = {{"<|endoftext|>", {.id = 99}}}};
  for (std::vector<std::string> tokens = {"a", "b"}; tokens.size() < 20;) {
    const std::string left = tokens[random.below(std::ssize(tokens))], right = tokens[random.below(2)];
    if (!vocabulary.ids.emplace(left + right, tokens.size()).second) continue;
    vocabulary.merges.emplace_back(left, right);
    tokens.push_back(left + right);
  }
  Tokenizer tokenizer(vocabulary);
  for (int trial = 0; trial < 300; ++trial) {
    const std::string word = random_text(random, "aab", 24);
    REQUIRE(tokenizer.encode(word) == encode_plainly(word, vocabulary));
    REQUIRE(tokenizer.decode(tokenizer.encode(word)) == word);
  }
}

TEST_CASE("UTF-8 is checked and repaired as Python does it") {
  std::string text;
  for (const char32_t c : U"\x7F\x80\u07FF\u0800\uD7FF\uE000\U00010000\U0010FFFF") append_utf8(text, c);
  CHECK(text.starts_with("\x7F\u0080\u07FF\u0800\uD7FF\uE000\U00010000\U0010FFFF"));
  CHECK(find_invalid_utf8(text) == std::string::npos);
  for (const char* broken :
       {"a\x80", "a\xC0\xAF", "a\xE0\x9F\x80", "a\xED\xA0\x80", "a\xF4\x90\x80\x80", "a\xE2\x82"}) {
    CHECK(find_invalid_utf8(broken) == 1);
  }
  CHECK(repair_utf8("\xF0\x9F\x98!\xED\xA0") == "\uFFFD!\uFFFD\uFFFD");
  CHECK(count_words(" one\u00A0two\u3000\tthree\n") == 3);
}

TEST_CASE("any cell survives being quoted, with any delimiter and line end") {
  Random random({2});
  const auto quoted = [](const std::string& cell) {
    std::string text = "\"";
    for (const char c : cell) text.append(c == '"' ? 2 : 1, c);
    return text + '"';
  };
  for (int trial = 0; trial < 300; ++trial) {
    const char delimiter = ",;\t|"[random.below(4)];
    const char* line_end = random.below(2) == 0 ? "\n" : "\r\n";
    std::string table = fmt::format("id{0}Prompt{0}note{1}", delimiter, line_end);
    std::vector<std::string> cells(1 + random.below(5));
    for (std::string& cell : cells) {
      cell = random_text(random, "ab ,;\t|\"\n", 8);
      table += fmt::format("1{0}{2}{0}{3}{1}", delimiter, line_end, quoted(cell),
                           quoted(random_text(random, "a,\"\n", 4)));
    }
    REQUIRE(read_delimited_column(table, {"table"}, true)->rows == cells);
  }
}

TEST_CASE("a damaged table is read or refused, and nothing else") {
  Random random({3});
  int read = 0, refused = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    try {
      const std::string damage = random_text(random, "a ,\t\"\r\n{}[]:\\", 12);
      read += int{(trial % 2 == 0 ? read_delimited_column("x,prompt\n" + damage, {"table"}, true)
                                  : read_json_column(damage, {"table"}, true))
                      .has_value()};
    } catch (const InputError&) {
      ++refused;
    }
  }
  CHECK(read > 100);
  CHECK(refused > 100);
}

TEST_CASE("the split loses no row and keeps equal rows together") {
  Random random({4});
  for (int trial = 0; trial < 200; ++trial) {
    const int64_t kinds = 1 + random.below(40);
    TokenRows rows(1 + random.below(60));
    for (TokenRow& row : rows) row = {static_cast<int32_t>(random.below(kinds)), 0};
    const Corpus corpus = split_rows(rows, random.uniform(0.001, 0.999), trial);

    TokenRows joined = corpus.train;
    joined.insert(joined.end(), corpus.held_out.begin(), corpus.held_out.end());
    REQUIRE(std::ranges::is_permutation(joined, rows));
    REQUIRE(rows_without(corpus.train, corpus.held_out) == corpus.train);
    REQUIRE(!corpus.train.empty());
    REQUIRE(corpus.held_out.empty() == (std::set(rows.begin(), rows.end()).size() == 1));
  }
}

TEST_CASE("the split takes its fraction of distinct rows, whatever their order") {
  TokenRows rows;
  for (int32_t id = 0; id < 100; ++id) rows.push_back({id, 0});
  const TokenRows held_out = split_rows(rows, 0.2, 42).held_out;
  CHECK(held_out.size() == 20);
  CHECK(split_rows(rows, 0.2, 43).held_out != held_out);
  CHECK(split_rows(rows, 0, 42).held_out.empty());
  CHECK(split_rows(rows, 1, 42).train.empty());
  std::ranges::reverse(rows);
  CHECK(std::ranges::is_permutation(split_rows(rows, 0.2, 42).held_out, held_out));
}

}  // namespace
}  // namespace ringlet
