#include <ringlet/data/text/documents.hpp>

#include <algorithm>
#include <set>

#include <ringlet/core/error.hpp>
#include <ringlet/core/file.hpp>
#include <ringlet/core/hash.hpp>
#include <ringlet/core/memory_limit.hpp>
#include <ringlet/core/random.hpp>
#include <ringlet/data/text/text_files.hpp>
#include <ringlet/data/text/unicode.hpp>

namespace ringlet {
namespace {

int64_t row_length(const Document& document, const DocumentRules& rules) {
  return document.first_target > 1 ? rules.max_pair_length : rules.max_length;
}

class DocumentReader {
 public:
  DocumentReader(const Tokenizer& tokenizer, const DocumentRules& rules)
      : tokenizer_(tokenizer), rules_(rules), mark_(rules.heeds_marks ? tokenizer.end_mark() : "") {}

  void read(const std::string& path, std::vector<std::string>& report) {
    ColumnRequest request = rules_.columns;
    request.path = path;
    request.end_mark = mark_;
    TextColumn column = read_text_column(request);
    if (!column.completions.empty() && std::ranges::all_of(column.completions, is_blank)) {
      column.completions.clear();
      column.notices.emplace_back("every completion is blank, so the prompts are scored");
    }
    for (const std::string& notice : column.notices) {
      if (notices_.insert(notice).second) report.push_back(fmt::format("{}: {}", path, notice));
    }
    for (size_t row = 0; row < column.rows.size(); ++row) {
      const std::string text = std::move(column.rows[row]);
      if (column.completions.empty()) {
        add(text, 0, path);
      } else {
        add(text + column.completions[row], text.size(), path);
      }
    }
  }

  Documents finish(const std::string& name, std::vector<std::string>& report) {
    std::string dropped = fmt::format("dropped {} blank", blank_);
    if (rules_.max_words > 0) dropped += fmt::format(" and {} over --max-words {}", wordy_, rules_.max_words);
    if (rules_.truncates && long_prompts_ > 0) {
      dropped += fmt::format(" and {} whose prompt fills --max-length", long_prompts_);
    }
    if (documents_.empty()) fail<InputError>("{} has no usable row: {}", name, dropped);

    std::string line = fmt::format("{}: kept {} rows; {}", name, documents_.size(), dropped);
    if (rules_.truncates) {
      line += fmt::format("; cut {} to --max-length {}", long_, rules_.max_length);
    } else if (long_ > 0) {
      line += fmt::format("; {} over --max-length go on in further rows", long_);
    }
    if (!rules_.truncates && long_prompts_ > 0) {
      line += fmt::format("; {} prompts fill a row, so only their ends go before their completions",
                          long_prompts_);
    }
    report.push_back(line);
    return std::move(documents_);
  }

 private:
  // The first `prompt_size` bytes are not scored.
  void add(std::string_view text, size_t prompt_size, const std::string& path) {
    constexpr int kMemoryPerToken = 12;  // while a vector grows, and a byte can be a token
    text = without_end_marks(text, mark_);
    const bool has_text = !is_blank(text.substr(std::min(prompt_size, text.size())));
    const bool is_wordy = has_text && rules_.max_words > 0 && count_words(text) > rules_.max_words;
    Document document;
    if (has_text && !is_wordy) {
      require_memory(kMemoryPerToken * static_cast<double>(text.size()), path);
      document.ids = tokenizer_.encode_from_start(text);
    }
    if (document.ids.empty()) {
      ++(is_wordy ? wordy_ : blank_);
      return;
    }
    // A token that reaches from the prompt into the completion is the completion's.
    const std::vector<int32_t> prompt = tokenizer_.encode_from_start(text.substr(0, prompt_size));
    const int64_t shared = std::ranges::mismatch(prompt, document.ids).in1 - prompt.begin();
    document.first_target = std::max<int64_t>(shared, 1);
    document.ids.push_back(tokenizer_.end_of_text());
    document.ids.shrink_to_fit();

    const bool prompt_fills_row = document.first_target >= row_length(document, rules_);
    long_prompts_ += int{prompt_fills_row};
    if (prompt_fills_row && rules_.truncates) return;
    long_ += int{std::ssize(document.ids) > row_length(document, rules_) && !prompt_fills_row};
    check_ids(ids_in_use(document, rules_), tokenizer_, rules_.vocabulary_size);
    documents_.push_back(std::move(document));
  }

  const Tokenizer& tokenizer_;
  const DocumentRules& rules_;
  std::string mark_;
  Documents documents_;
  std::set<std::string> notices_;  // shards repeat them
  int64_t blank_ = 0, wordy_ = 0, long_ = 0, long_prompts_ = 0;
};

}  // namespace

std::string_view without_end_marks(std::string_view text, std::string_view mark) {
  while (!mark.empty() && without_trailing_space(text).ends_with(mark)) {
    text = without_trailing_space(text);
    text.remove_suffix(mark.size());
  }
  return text;
}

void check_ids(Ids ids, const Tokenizer& tokenizer, int64_t vocabulary_size) {
  if (const int32_t id = std::ranges::max(ids); id >= vocabulary_size) {
    fail<InputError>(
        "the tokenizer does not fit the model: '{}' has the id {}, and config.json has {} tokens",
        tokenizer.decode({&id, 1}), id, vocabulary_size);
  }
}

Documents read_documents(const std::vector<std::string>& files, const Tokenizer& tokenizer,
                         const DocumentRules& rules, std::vector<std::string>& report) {
  if (files.empty()) return {};
  // Tokens take about as many bytes as their text. A Parquet file may be mostly other columns.
  double bytes = 0;
  for (const std::string& path : files) {
    const InputFile file(path);
    bytes += file.head(4) == "PAR1" ? 0 : static_cast<double>(file.size());
  }
  require_memory(bytes, name_of_files(files));

  DocumentReader reader(tokenizer, rules);
  for (const std::string& path : files) reader.read(path, report);
  return reader.finish(name_of_files(files), report);
}

Ids ids_in_use(const Document& document, const DocumentRules& rules) {
  const Ids ids = document.ids;
  return rules.truncates ? ids.first(std::min(std::ssize(ids), row_length(document, rules))) : ids;
}

std::vector<TokenRow> rows_of(const Documents& documents, const DocumentRules& rules) {
  std::vector<TokenRow> rows;
  for (const Document& document : documents) {
    const Ids ids = ids_in_use(document, rules);
    const int64_t length = row_length(document, rules), size = std::ssize(ids), first = document.first_target;
    // Of a prompt that fills a row, as much is kept as the completion leaves room for, and at least half a
    // row.
    int64_t start = first < length ? 0 : std::min(first - length / 2, size - length);
    for (; start + 1 < size; start += length - 1) {
      rows.push_back(
          {ids.subspan(start, std::min(length, size - start)), std::max<int64_t>(first - start, 1)});
    }
  }
  return rows;
}

uint64_t hash_of(Ids ids, uint64_t seed) {
  for (const int32_t id : ids) seed = Random({seed, static_cast<uint64_t>(id)}).bits();
  return seed;
}

uint64_t fingerprint_of(const std::vector<TokenRow>& rows, uint64_t hash) {
  hash += rows.size();
  for (const TokenRow& row : rows) hash = hash_of(row.ids, hash + row.targets() + 1);
  return hash;
}

void PackedRows::append(const TokenRow& row, uint32_t key) {
  lengths.push_back(static_cast<int32_t>(row.ids.size() - 1));
  for (int32_t position = 0; position < lengths.back(); ++position) {
    if (position + 1 >= row.first_target) {
      targets.push_back(row.ids[position + 1]);
      predictors.push_back(static_cast<int32_t>(inputs.size()));
    }
    inputs.push_back(row.ids[position]);
    positions.push_back(position);
    keys.push_back(static_cast<int32_t>(draw(key, position)));
  }
}

}  // namespace ringlet
