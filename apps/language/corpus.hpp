// A job's text, read and split as its flags and its weights' rules say.
#pragma once

#include <apps/language/language_settings.hpp>
#include <apps/language/model_folder.hpp>
#include <apps/language/row_set.hpp>
#include <apps/language/text_rules.hpp>
#include <ringlet/data/text/text_files.hpp>

namespace ringlet {

struct Corpus {
  RowSet train, held_out, test;
  std::string fingerprint;  // of what a resumed run must find again
  TextRules rules;          // for the weights that are trained on it
  std::vector<std::string> report;
};

// `saved` are the rules of the run that is being resumed, or else those of --init. Only running text is
// tokenized on several threads.
Corpus read_corpus(const LanguageSettings& settings, const ModelFolder& folder, const Tokenizer& tokenizer,
                   const std::optional<TextRules>& saved, int threads);

// Its part for `rules` that pack. A fraction that is left out is chosen to suit the text's size.
Corpus read_running_corpus(const LanguageSettings& settings, const TextFiles& files, TextRules rules,
                           std::optional<double> fraction, const Tokenizer& tokenizer,
                           const LanguageSizes& sizes, int threads);

}  // namespace ringlet
