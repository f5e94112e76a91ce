// Text as tokens: whole documents, and the rows that a model takes them in.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include <ringlet/data/text/tables.hpp>
#include <ringlet/data/text/tokenizer.hpp>

namespace ringlet {

using Ids = std::span<const int32_t>;

// A table's row or a file's line, with one end-of-text token at its end.
struct Document {
  std::vector<int32_t> ids;
  int64_t first_target = 1;  // later where a prompt goes before a completion
};
using Documents = std::vector<Document>;

// A piece of a document, which it must not outlive. It has at least one target.
struct TokenRow {
  Ids ids;
  int64_t first_target = 1;

  int64_t targets() const { return std::ssize(ids) - first_target; }
};

struct DocumentRules {
  ColumnRequest columns;         // without a path
  int64_t max_words = 0;         // longer documents are dropped; 0: none are
  int64_t max_length = 71;       // of a row
  int64_t max_pair_length = 71;  // of a row whose completion needs its prompt in sight
  bool truncates = false;        // a document ends with its first row
  bool heeds_marks = true;       // if not, as in checkpoint format 1, every line or row gets a further mark
  int64_t vocabulary_size = 0;
};

// Without the marks at its end, and the white space between and after them.
std::string_view without_end_marks(std::string_view text, std::string_view mark);

// Throws an InputError for a token that a model of this size lacks.
void check_ids(Ids ids, const Tokenizer& tokenizer, int64_t vocabulary_size);

// Reads and tokenizes the files in turn. It adds to `report` how many rows it kept, dropped and cut.
Documents read_documents(const std::vector<std::string>& files, const Tokenizer& tokenizer,
                         const DocumentRules& rules, std::vector<std::string>& report);

// What is left of a document if the rules truncate.
Ids ids_in_use(const Document& document, const DocumentRules& rules);

// A further row begins with the last token of the one before, so that each target is scored once.
std::vector<TokenRow> rows_of(const Documents& documents, const DocumentRules& rules);

// Weights store results of it, so it may never change.
uint64_t hash_of(Ids ids, uint64_t seed);
// Goes on from `hash`.
uint64_t fingerprint_of(const std::vector<TokenRow>& rows, uint64_t hash = 0);

// Rows laid end to end, without padding.
struct PackedRows {
  // `key` names the row's random numbers.
  void append(const TokenRow& row, uint32_t key = 0);

  std::vector<int32_t> lengths;                  // for each row
  std::vector<int32_t> inputs, positions, keys;  // for each token but a row's last
  std::vector<int32_t> targets, predictors;      // for each target: it, and the place of the input before it
};

}  // namespace ringlet
