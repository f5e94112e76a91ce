// The samples of one side of a corpus: rows of documents in memory, or blocks of running text.
#pragma once

#include <ringlet/data/text/documents.hpp>
#include <ringlet/data/text/token_stream.hpp>

namespace ringlet {

// Each block begins with the last token of the one before, so that each target is scored once. The last may
// be short.
struct Blocks {
  TokenStream stream;
  int64_t first = 0;    // the token that the first block begins with
  int64_t targets = 0;  // of all blocks
  int64_t length = 1;   // the targets of a full one
};

class RowSet {
 public:
  RowSet() = default;
  RowSet(Documents documents, const DocumentRules& rules)
      : documents_(std::move(documents)), rows_(rows_of(documents_, rules)) {}
  explicit RowSet(Blocks blocks) : blocks_(std::move(blocks)) {}
  RowSet(RowSet&&) = default;
  RowSet& operator=(RowSet&&) = default;

  int64_t size() const { return std::ssize(rows_) + (blocks_.targets + blocks_.length - 1) / blocks_.length; }
  // A block is copied into `room`.
  TokenRow row(int64_t index, std::vector<int32_t>& room) const;
  int64_t targets_of(int64_t index) const;
  // The tokens that a row gives the model, on average.
  double mean_inputs() const;
  // Goes on from `hash`.
  uint64_t fingerprint(uint64_t hash = 0) const;

 private:
  Documents documents_;
  std::vector<TokenRow> rows_;
  Blocks blocks_;  // it has no targets if there are rows
};

}  // namespace ringlet
