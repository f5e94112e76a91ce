// Prompts as tokens: filtered, cut, split into training and held-out rows, and packed into batches.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <ringlet/data/text/tables.hpp>
#include <ringlet/data/text/tokenizer.hpp>

namespace ringlet {

// A prompt's tokens and one end-of-text token, cut to the longest length allowed. It has at least two.
using TokenRow = std::vector<int32_t>;
using TokenRows = std::vector<TokenRow>;

struct RowLimits {
  int64_t max_length = 71;  // longer rows are cut
  int64_t max_words = 70;   // longer rows are dropped; 0: none are
  int64_t vocabulary_size = 0;
};

// Throws an InputError for a token that a model of this size lacks.
void check_ids(const TokenRow& row, const Tokenizer& tokenizer, int64_t vocabulary_size);

// Reads and tokenizes a column. It adds to `report` how many rows it kept, dropped and cut.
TokenRows read_token_rows(const ColumnRequest& request, Tokenizer& tokenizer, const RowLimits& limits,
                          std::vector<std::string>& report);

struct Corpus {
  TokenRows train, held_out;
};

// Holds out about `fraction` of the rows, and equal rows together. Each side keeps the rows' order.
Corpus split_rows(TokenRows rows, double fraction, uint64_t seed);
// The rows that are not among `others`.
TokenRows rows_without(const TokenRows& rows, const TokenRows& others);
std::string fingerprint_of(const Corpus& corpus);

// Every token of a row but the first is a target, and every token but the last is an input.
inline int64_t target_count(const TokenRow& row) { return std::ssize(row) - 1; }

// Rows laid end to end, without padding. All but `lengths` have one entry for each input token.
struct PackedRows {
  // `key` names the row's random numbers.
  void append(const TokenRow& row, uint32_t key = 0);

  std::vector<int32_t> lengths, inputs, positions, targets, keys;
};

}  // namespace ringlet
