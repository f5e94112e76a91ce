// Seeded properties of the tokenizer, the table readers and the split.
#include <doctest/doctest.h>

#include <algorithm>
#include <numeric>
#include <set>

#include <ringlet/core/error.hpp>
#include <ringlet/core/random.hpp>
#include <ringlet/data/encoding.hpp>
#include <ringlet/data/text/split.hpp>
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

TEST_CASE("a word longer than the window has the tokens of its parts") {
  const Vocabulary vocabulary{.ids = {{"a", 0}, {"b", 1}, {"aa", 2}, {"aab", 3}, {"aaaa", 4}},
                              .merges = {{"a", "a"}, {"aa", "b"}, {"aa", "aa"}},
                              .added = {{"<|endoftext|>", {.id = 99}}}};
  Tokenizer tokenizer(vocabulary);
  Random random({5});
  std::string word;
  std::vector<int32_t> expected;
  while (word.size() < 200'000) {
    const std::string part = std::string(random.below(12), 'a') + "b";  // no merge goes on after a b
    word += part;
    for (const int32_t id : tokenizer.encode(part)) expected.push_back(id);
  }
  CHECK(tokenizer.encode(word) == expected);
}

TEST_CASE("rows score each of a document's targets once") {
  for (int64_t size = 2; size < 20; ++size) {
    for (int64_t first = 1; first < size; ++first) {
      for (int64_t length = 2; length < 9; ++length) {
        Documents documents = {{std::vector<int32_t>(size), first}};
        std::iota(documents[0].ids.begin(), documents[0].ids.end(), 0);
        PackedRows packed;
        for (const TokenRow& row : rows_of(documents, {.max_length = length, .max_pair_length = length})) {
          REQUIRE((std::ssize(row.ids) <= length && row.targets() > 0));
          packed.append(row);
        }
        REQUIRE(std::ranges::equal(packed.targets, Ids(documents[0].ids).subspan(first)));
        for (size_t index = 0; index < packed.targets.size(); ++index) {
          REQUIRE(packed.inputs[packed.predictors[index]] + 1 == packed.targets[index]);
        }
      }
    }
  }
}

Documents numbered(int32_t first, int32_t end) {
  Documents documents;
  for (int32_t id = first; id < end; ++id) documents.push_back({{id, -1}});
  return documents;
}

std::multiset<int32_t> numbers_of(const Documents& documents) {
  std::multiset<int32_t> numbers;
  for (const Document& document : documents) numbers.insert(document.ids[0]);
  return numbers;
}

TEST_CASE("the split loses no row, keeps equal rows together, and leaves no side empty") {
  Random random({4});
  for (uint64_t trial = 0; trial < 200; ++trial) {
    const int64_t kinds = 1 + random.below(40);
    Documents documents(1 + random.below(60));
    for (Document& document : documents) document.ids = {static_cast<int32_t>(random.below(kinds)), -1};
    const Split split = split_by_content(documents, {random.uniform(0.001, 0.999), trial}, {});

    const std::multiset<int32_t> all = numbers_of(documents), train = numbers_of(split.train);
    REQUIRE(split.train.size() + split.held_out.size() == all.size());
    for (const int32_t number : train) REQUIRE(train.count(number) == all.count(number));
    REQUIRE(!train.empty());
    REQUIRE(split.held_out.empty() == (*all.begin() == *all.rbegin()));
  }
}

TEST_CASE("the split takes about its fraction, and growth moves nothing") {
  const auto held_out = [](int32_t count, const SplitRule& rule) {
    return numbers_of(split_by_content(numbered(0, count), rule, {}).held_out);
  };
  std::multiset<int32_t> of_more = held_out(2000, {0.2, 42});
  CHECK(std::abs(std::ssize(of_more) - 400) < 60);
  of_more.erase(of_more.lower_bound(1000), of_more.end());
  CHECK(held_out(1000, {0.2, 42}) == of_more);
  CHECK(held_out(1000, {0.2, 43}) != of_more);
  CHECK(held_out(1000, {0, 42}).empty());
  CHECK(held_out(1000, {1, 42}).size() == 1000);
}

TEST_CASE("weights remember what they were trained on, and nothing else") {
  TrainedText written;
  written.add(numbered(0, 1000), {});
  written.add(numbered(500, 1001), {});
  const TrainedText trained = TrainedText::from_text(written.to_text(), "weights");
  for (const Document& document : numbered(0, 5000))
    REQUIRE(trained.has(document) == (document.ids[0] <= 1000));
  for (const char* damaged : {"0.2 42 24", "0.2 42 0 ab", "0.2 42 1 az"}) {
    CHECK_THROWS_AS(TrainedText::from_text(damaged, "weights"), InputError);
  }
}

}  // namespace
}  // namespace ringlet
