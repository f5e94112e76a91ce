// What a run decided about its text. Its checkpoint and weights carry that, so that a resume has the same
// rows, and no later job calls text held out that the weights were trained on.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <ringlet/data/text/split.hpp>
#include <ringlet/io/tensor_file.hpp>

namespace ringlet {

// The start of a running text, which a run trained on.
struct TrainedStart {
  int64_t tokens = 0;
  uint64_t signature = 0;  // by which it is found again

  bool operator==(const TrainedStart&) const = default;
};

struct TextRules {
  std::optional<int64_t> max_length;  // by default it follows the model
  int64_t max_words = 0;
  bool truncates = false;
  bool packs = false;
  SplitRule split = {.fraction = 0.2, .seed = 42};  // the fraction is 0 where files were held out instead
  // Of a run that began under checkpoint format 1. It knew no completions or marks, and split rows by count.
  std::optional<std::string> format_1_fingerprint;
  TrainedText trained;
  std::vector<TrainedStart> trained_starts;

  // The defaults of format 1.
  static TextRules of_format_1(const std::string& fingerprint);
  // `path` is the file that the metadata came from, for errors.
  static std::optional<TextRules> from(const Metadata& metadata, const std::string& path);
  Metadata metadata() const;
};

// The rules that weights carry, as metadata. Those of format 1 carry none, but their run's folder tells.
Metadata text_metadata_of(const TensorFile& weights);

}  // namespace ringlet
