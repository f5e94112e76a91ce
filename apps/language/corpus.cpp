#include <apps/language/corpus.hpp>

#include <algorithm>

#include <ringlet/core/error.hpp>
#include <ringlet/data/text/token_files.hpp>

namespace ringlet {
namespace {

using Report = std::vector<std::string>;

constexpr int64_t kRecipeLength = 71;

// A flag wins. Else any job holds out what the weights' run did, and --eval also cuts rows as that run did.
TextRules choose_rules(const LanguageSettings& settings, const std::optional<TextRules>& saved) {
  TextRules rules;
  if (saved && settings.training.earlier) {
    rules = *saved;
  } else if (saved) {
    if (settings.training.eval_only && !settings.chooses_cutting()) rules = *saved;
    rules.split = saved->split.fraction > 0 ? saved->split : TextRules().split;
    rules.trained = saved->trained;
    rules.trained_starts = saved->trained_starts;
    rules.format_1_fingerprint.reset();
  }
  if (settings.max_length) rules.max_length = settings.max_length;
  rules.max_words = settings.max_words.value_or(rules.max_words);
  rules.truncates |= settings.truncates;
  // --eval reads running text as such, in blocks of any length, unless a flag of rows says otherwise.
  const bool wants_rows = settings.truncates || settings.max_words || settings.refuses_packing;
  rules.packs = settings.packs || (saved && saved->packs && settings.training.eval_only && !wants_rows);
  if (saved && rules.packs != saved->packs && !settings.max_length) rules.max_length.reset();
  rules.split.fraction = settings.val_fraction.value_or(rules.split.fraction);
  if (settings.split_seed) rules.split.seed = *settings.split_seed;
  return rules;
}

DocumentRules document_rules(const LanguageSettings& settings, const TextRules& rules,
                             const LanguageSizes& config) {
  const int64_t length = rules.max_length.value_or(std::min(kRecipeLength, config.positions));
  if (length > config.positions) {
    fail<InputError>("--max-length {} exceeds the model's {} positions", length, config.positions);
  }
  const bool is_format_1 = rules.format_1_fingerprint.has_value();
  if (is_format_1 && settings.completion_column) {
    fail<InputError>("this run began without completions, so it cannot go on with --completion-column");
  }
  return {.columns = {.name = settings.column, .completion = is_format_1 ? "" : settings.completion_column},
          .max_words = rules.max_words,
          .max_length = length,
          .max_pair_length = rules.max_length || rules.truncates ? length : config.positions,
          .truncates = rules.truncates,
          .heeds_marks = !is_format_1,
          .vocabulary_size = config.vocabulary_size};
}

// A flag takes the place of the files that a folder has for the same purpose.
TextFiles choose_files(const LanguageSettings& settings, Report& report) {
  TextFiles files = find_text_files(settings.data);
  const auto replace = [&](std::vector<std::string>& found, const std::vector<std::string>& given) {
    files.unused.insert(files.unused.end(), found.begin(), found.end());
    found = all_text_files(given);
  };
  if (settings.val_fraction || !settings.val_data.empty()) replace(files.validation, settings.val_data);
  if (!settings.test_data.empty()) replace(files.test, settings.test_data);
  // With nothing else to go by, the test set chooses the best weights.
  const bool may_take_a_share =
      settings.val_fraction || (!settings.test_data.empty() && !files.train.empty());
  if (files.validation.empty() && !may_take_a_share) files.validation.swap(files.test);
  if (!files.unused.empty()) report.push_back(fmt::format("not used: {}", name_of_files(files.unused)));
  return files;
}

// A score is that of unseen text.
void leave_out_trained(Documents& scored, const char* name, const Documents& train,
                       const DocumentRules& reading, const TextRules& rules, Report& report) {
  const int64_t removed = remove_copies(scored, train, reading, rules.trained);
  if (removed > 0) {
    report.push_back(
        fmt::format("left {} {} rows out of the score: they are copies of training rows", removed, name));
  }
}

Corpus read_by(TextRules rules, const LanguageSettings& settings, const LanguageSizes& config,
               const Tokenizer& tokenizer) {
  const bool is_format_1 = rules.format_1_fingerprint.has_value();
  const DocumentRules reading = document_rules(settings, rules, config);
  Report report;
  const TextFiles files = choose_files(settings, report);
  if (!files.train.empty() && is_token_file(files.train[0])) {
    fail<InputError>("{} is not text; if it is a file of tokens, add --pack", files.train[0]);
  }
  if (!rules.trained_starts.empty()) {
    report.emplace_back(
        "the weights were trained with --pack, so they cannot tell which of these rows they have seen");
  }
  Documents documents = read_documents(files.train, tokenizer, reading, report);

  Split split;
  if (files.validation.empty()) {
    split = is_format_1 ? split_by_count(std::move(documents), rules.split, reading, rules.trained)
                        : split_by_content(std::move(documents), rules.split, rules.trained);
    if (split.trained > 0) {
      report.push_back(
          fmt::format("{} rows are not held out, since the weights were trained on them", split.trained));
    }
  } else {
    rules.split.fraction = 0;
    split = {std::move(documents), read_documents(files.validation, tokenizer, reading, report)};
    if (is_format_1) {
      // That format took shared rows out of the training set, unless none would have been left.
      Documents rest = split.train;
      remove_copies(rest, split.held_out, reading);
      if (!rest.empty()) split.train = std::move(rest);
    }
    if (settings.split_seed && !is_format_1)
      report.emplace_back("--split-seed is not used: whole files are held out");
  }
  // Under --eval, a file that is given as both is the text to score, and only the weights can have seen it.
  const Documents none;
  const Documents& seen = settings.training.eval_only && files.train == files.validation ? none : split.train;
  if (!is_format_1) leave_out_trained(split.held_out, "held-out", seen, reading, rules, report);
  Documents test = read_documents(files.test, tokenizer, reading, report);
  leave_out_trained(test, "test", split.train, reading, rules, report);

  if (!settings.training.eval_only || is_format_1) rules.trained.add(split.train, split.rule);
  Corpus corpus{.train = {std::move(split.train), reading},
                .held_out = {std::move(split.held_out), reading},
                .test = {std::move(test), reading},
                .rules = std::move(rules),
                .report = std::move(report)};
  const uint64_t of_train = corpus.train.fingerprint();
  corpus.fingerprint = fmt::format("{:016x}", is_format_1 ? corpus.held_out.fingerprint(of_train) : of_train);
  return corpus;
}

// The text as the format-1 run that made --init would have read and split it, if that run could.
std::optional<Corpus> read_as_before(const TextRules& saved, LanguageSettings settings,
                                     const ModelFolder& folder) {
  settings.completion_column.reset();
  settings.val_fraction.reset();
  if (saved.split.fraction > 0) settings.val_data.clear();
  try {
    return read_by(saved, settings, folder.sizes(), folder.tokenizer(true));
  } catch (const InputError&) {
    return std::nullopt;  // the reading that follows says what is wrong, if anything is
  }
}

}  // namespace

Corpus read_corpus(const LanguageSettings& settings, const ModelFolder& folder, const Tokenizer& tokenizer,
                   const std::optional<TextRules>& saved, int threads) {
  TextRules rules = choose_rules(settings, saved);
  if (rules.packs) {
    Report report;
    const TextFiles files = choose_files(settings, report);
    const bool inherits = saved && saved->packs && (settings.training.earlier || saved->split.fraction > 0);
    const auto fraction =
        settings.val_fraction || inherits ? std::optional(rules.split.fraction) : std::nullopt;
    Corpus corpus =
        read_running_corpus(settings, files, std::move(rules), fraction, tokenizer, folder.sizes(), threads);
    corpus.report.insert(corpus.report.begin(), report.begin(), report.end());
    return corpus;
  }
  if (saved && saved->format_1_fingerprint && !settings.training.earlier) {
    std::optional<Corpus> before = read_as_before(*saved, settings, folder);
    const bool is_same_text = before && before->fingerprint == saved->format_1_fingerprint;
    const bool splits_alike = rules.split.seed == saved->split.seed &&
                              rules.split.fraction == saved->split.fraction && settings.val_data.empty();
    if (is_same_text && settings.training.eval_only && !settings.chooses_cutting() &&
        !settings.completion_column &&
        (splits_alike || (saved->split.fraction == 0 && !settings.val_data.empty()))) {
      return *std::move(before);
    }
    // Of other text, the old rule still leaves a share to hold out.
    if (is_same_text || (before && saved->split.fraction > 0))
      rules.trained = std::move(before->rules.trained);
  }
  return read_by(std::move(rules), settings, folder.sizes(), tokenizer);
}

}  // namespace ringlet
