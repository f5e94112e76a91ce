// A job's text, read and split as its flags and its weights' rules say.
#pragma once

#include <apps/language/language_settings.hpp>
#include <apps/language/model_folder.hpp>
#include <apps/language/text_rules.hpp>

namespace ringlet {

// Rows, with the documents that they lie in.
class RowSet {
 public:
  RowSet() = default;
  RowSet(Documents documents, const DocumentRules& rules)
      : documents_(std::move(documents)), rows_(rows_of(documents_, rules)) {}
  RowSet(RowSet&&) = default;
  RowSet& operator=(RowSet&&) = default;

  const Documents& documents() const { return documents_; }
  const TokenRows& rows() const { return rows_; }
  int64_t size() const { return std::ssize(rows_); }

 private:
  Documents documents_;
  TokenRows rows_;
};

struct Corpus {
  RowSet train, held_out, test;
  std::string fingerprint;  // of what a resumed run must find again
  TextRules rules;          // for the weights that are trained on it
  std::vector<std::string> report;
};

// `saved` are the rules of the run that is being resumed, or else those of --init.
Corpus read_corpus(const LanguageSettings& settings, const ModelFolder& folder, Tokenizer& tokenizer,
                   const std::optional<TextRules>& saved);

}  // namespace ringlet
