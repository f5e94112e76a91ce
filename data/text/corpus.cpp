#include <ringlet/data/text/corpus.hpp>

#include <algorithm>
#include <cmath>
#include <iterator>
#include <map>
#include <set>

#include <ringlet/core/error.hpp>
#include <ringlet/core/hash.hpp>
#include <ringlet/core/random.hpp>
#include <ringlet/data/text/unicode.hpp>

namespace ringlet {
namespace {

uint64_t hash_of(const TokenRow& row, uint64_t seed) {
  for (const int32_t id : row) seed = Random({seed, static_cast<uint64_t>(id)}).bits();
  return seed;
}

}  // namespace

void check_ids(const TokenRow& row, const Tokenizer& tokenizer, int64_t vocabulary_size) {
  if (const int32_t id = std::ranges::max(row); id >= vocabulary_size) {
    fail<InputError>("the tokenizer does not fit the model: '{}' has the id {}, and the model has {} tokens",
                     tokenizer.decode({&id, 1}), id, vocabulary_size);
  }
}

TokenRows read_token_rows(const ColumnRequest& request, Tokenizer& tokenizer, const RowLimits& limits,
                          std::vector<std::string>& report) {
  const TextColumn column = read_text_column(request);
  TokenRows rows;
  int64_t blank = 0, wordy = 0, cut = 0;
  for (const std::string& text : column.rows) {
    const int64_t words = count_words(text);
    if (limits.max_words > 0 && words > limits.max_words) {
      ++wordy;
      continue;
    }
    TokenRow row = words > 0 ? tokenizer.encode(text) : TokenRow();
    if (row.empty()) {
      ++blank;
      continue;
    }
    row.push_back(tokenizer.end_of_text());
    cut += int{std::ssize(row) > limits.max_length};
    rows.emplace_back(row.begin(), row.begin() + std::min(std::ssize(row), limits.max_length));
    check_ids(rows.back(), tokenizer, limits.vocabulary_size);
  }

  const std::string dropped =
      fmt::format("dropped {} blank", blank) +
      (limits.max_words > 0 ? fmt::format(" and {} over --max-words {}", wordy, limits.max_words) : "");
  if (rows.empty()) fail<InputError>("{} has no usable row: {}", request.path, dropped);
  for (const std::string& notice : column.notices) {
    report.push_back(fmt::format("{}: {}", request.path, notice));
  }
  report.push_back(fmt::format("{}: kept {} rows; {}; cut {} to --max-length {}", request.path, rows.size(),
                               dropped, cut, limits.max_length));
  return rows;
}

// Rows are held out in the order of their hashes, so equal rows go together wherever they stand in the file.
Corpus split_rows(TokenRows rows, double fraction, uint64_t seed) {
  std::map<uint64_t, int64_t> copies;
  for (const TokenRow& row : rows) ++copies[hash_of(row, seed)];

  const int64_t total = std::ssize(rows);
  const int64_t wanted =
      fraction > 0 ? std::max<int64_t>(std::llround(fraction * static_cast<double>(total)), 1) : 0;
  const int64_t most = fraction < 1 ? std::min(wanted, total - 1) : total;
  std::set<uint64_t> held_out;
  int64_t count = 0;
  const auto hold_out = [&](uint64_t hash) {
    held_out.insert(hash);
    count += copies.at(hash);
  };
  for (const auto& [hash, rows_alike] : copies) {
    if (count + rows_alike <= most) hold_out(hash);
  }
  // Where every prompt has more copies than are wanted, the rarest is held out.
  if (wanted > 0 && count == 0 && copies.size() > 1) {
    hold_out(std::ranges::min_element(copies, {}, [](const auto& entry) { return entry.second; })->first);
  }

  Corpus corpus;
  for (TokenRow& row : rows) {
    (held_out.contains(hash_of(row, seed)) ? corpus.held_out : corpus.train).push_back(std::move(row));
  }
  return corpus;
}

TokenRows rows_without(const TokenRows& rows, const TokenRows& others) {
  const std::set<TokenRow> unwanted(others.begin(), others.end());
  TokenRows rest;
  std::ranges::copy_if(rows, std::back_inserter(rest),
                       [&](const TokenRow& row) { return !unwanted.contains(row); });
  return rest;
}

std::string fingerprint_of(const Corpus& corpus) {
  uint64_t hash = 0;
  for (const TokenRows* rows : {&corpus.train, &corpus.held_out}) {
    hash += rows->size();
    for (const TokenRow& row : *rows) hash = hash_of(row, hash + row.size());
  }
  return fmt::format("{:016x}", hash);
}

void PackedRows::append(const TokenRow& row, uint32_t key) {
  lengths.push_back(static_cast<int32_t>(target_count(row)));
  inputs.insert(inputs.end(), row.begin(), row.end() - 1);
  targets.insert(targets.end(), row.begin() + 1, row.end());
  for (int32_t position = 0; position < lengths.back(); ++position) {
    positions.push_back(position);
    keys.push_back(static_cast<int32_t>(draw(key, position)));
  }
}

}  // namespace ringlet
