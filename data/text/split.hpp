// Which documents are held out, and how weights remember those that they were trained on.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <ringlet/data/text/documents.hpp>

namespace ringlet {

// A document's side follows from its tokens alone. So copies stay together, and growth moves nothing.
struct SplitRule {
  double fraction = 0;
  uint64_t seed = 0;

  // In [0, 1), and evenly spread.
  double place_of(const Document& document) const;
  bool holds_out(const Document& document) const { return fraction > 0 && place_of(document) < fraction; }
};

// For each run that shaped a model's weights, its rule and a Bloom filter of its training documents. It never
// forgets a document, and takes another for one of them about once in 10⁹ times, up to a million a run.
class TrainedText {
 public:
  // Throws an InputError that names `path`, the file that the text came from.
  static TrainedText from_text(std::string_view text, const std::string& path);
  std::string to_text() const;

  bool has(const Document& document) const;
  // `rule` holds out none of the documents that are new.
  void add(const Documents& documents, const SplitRule& rule);

 private:
  struct Run {
    SplitRule rule;
    int probes = 1;
    std::string filter;  // four bits in each letter, from 'a' to 'p'
  };

  std::vector<Run> runs_;
};

struct Split {
  Documents train, held_out;
  SplitRule rule;       // as it was applied
  int64_t trained = 0;  // how many more the rule would hold out, had the weights not been trained on them
};

// Two exceptions serve tiny sets: the fraction rises until a document is held out, and falls until one is
// left for training. Each side keeps the documents' order.
Split split_by_content(Documents documents, SplitRule rule, const TrainedText& trained);
// The rule of checkpoint format 1: the share of the rows, by count, that have the lowest hashes.
Split split_by_count(Documents documents, const SplitRule& rule, const DocumentRules& rules,
                     const TrainedText& trained);

// Removes the documents that `others` has too, as far as they are in use, or that are among `trained`.
// Returns their number.
int64_t remove_copies(Documents& documents, const Documents& others, const DocumentRules& rules,
                      const TrainedText& trained = {});

}  // namespace ringlet
