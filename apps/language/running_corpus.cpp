// A corpus under --pack: running text, whose end is held out.
#include <algorithm>
#include <chrono>
#include <cmath>

#include <apps/language/corpus.hpp>
#include <ringlet/core/error.hpp>
#include <ringlet/train/report/console.hpp>

namespace ringlet {
namespace {

constexpr int64_t kUsualLength = 1024;
// More would only make each evaluation longer.
constexpr double kMostHeldOut = 1 << 20;

class TokenizingBar {
 public:
  void show(double done) {
    using namespace std::chrono_literals;
    if (Clock::now() - last_shown_ < (console_.is_terminal() ? 100ms : 5000ms)) return;
    last_shown_ = Clock::now();
    const std::string share = fmt::format("{:3.0f}%", 100 * done);
    console_.is_terminal() ? console_.bar("Tokenizing", done, share)
                           : console_.line("Tokenizing [" + share + "]");
  }

 private:
  using Clock = std::chrono::steady_clock;

  Console console_;
  Clock::time_point last_shown_ = Clock::now();
};

// It takes samples from all over the start, since reading the whole would slow down every job.
TrainedStart start_of(const TokenStream& stream, int64_t tokens) {
  constexpr int64_t kSamples = 256;
  const int64_t length = std::min<int64_t>(tokens, 256);
  TrainedStart start{tokens};
  std::vector<int32_t> ids;
  for (int64_t sample = 0; sample < kSamples; ++sample) {
    stream.read((tokens - length) * sample / (kSamples - 1), length, ids);
    start.signature = hash_of(ids, start.signature);
  }
  return start;
}

// How many of the stream's first tokens the weights were trained on.
int64_t trained_tokens(const TokenStream& stream, const TextRules& rules) {
  int64_t most = 0;
  for (const TrainedStart& start : rules.trained_starts) {
    if (start.tokens > most && start.tokens <= stream.size() && start_of(stream, start.tokens) == start) {
      most = start.tokens;
    }
  }
  return most;
}

}  // namespace

Corpus read_running_corpus(const LanguageSettings& settings, const TextFiles& files, TextRules rules,
                           std::optional<double> fraction, const Tokenizer& tokenizer,
                           const LanguageSizes& sizes, int threads) {
  const int64_t length = rules.max_length.value_or(std::min(kUsualLength, sizes.positions));
  if (length > sizes.positions) {
    fail<InputError>("--max-length {} exceeds the model's {} positions", length, sizes.positions);
  }
  Corpus corpus;
  const auto open = [&](const std::vector<std::string>& paths) {
    TokenizingBar bar;
    const auto show = [&](double done) {
      if (!settings.shows_data) bar.show(done);
    };
    const ColumnRequest columns{.name = settings.column, .completion = settings.completion_column};
    TokenStream stream({paths, columns, sizes.vocabulary_size, threads, show}, tokenizer);
    corpus.report.insert(corpus.report.end(), stream.report().begin(), stream.report().end());
    return stream;
  };
  // A score is that of unseen text.
  const auto scored_from = [&](const TokenStream& stream, int64_t wanted) {
    const int64_t first = std::max(wanted, trained_tokens(stream, rules));
    if (first > wanted) {
      corpus.report.push_back(
          fmt::format("left {} tokens out of the score: the weights are trained on them", first - wanted));
    }
    return RowSet({stream, first, std::max<int64_t>(stream.size() - first - 1, 0), length});
  };

  const TokenStream text = open(files.train);
  const auto all = static_cast<double>(text.size());
  rules.split.fraction = files.validation.empty()
                             ? fraction.value_or(std::min(TextRules().split.fraction, kMostHeldOut / all))
                             : 0;
  const int64_t border = text.size() - std::llround(all * rules.split.fraction);
  corpus.train = RowSet({text, 0, std::max<int64_t>(border - 1, 0) / length * length, length});
  if (!settings.training.eval_only) {
    if (corpus.train.size() == 0 && !settings.shows_data) {
      fail<InputError>("{} has {} tokens to train on, too few for a block of --max-length {}",
                       name_of_files(files.train), border, length);
    }
    const TrainedStart start = start_of(text, border);
    if (border > 0 && std::ranges::count(rules.trained_starts, start) == 0)
      rules.trained_starts.push_back(start);
  }
  corpus.held_out =
      files.validation.empty() ? scored_from(text, border) : scored_from(open(files.validation), 0);
  corpus.test = scored_from(open(files.test), 0);
  if (!rules.trained.to_text().empty()) {
    corpus.report.emplace_back(
        "the weights were trained on rows, so they cannot tell what of running text they have seen");
  }

  rules.max_length = length;
  rules.format_1_fingerprint.reset();
  corpus.rules = std::move(rules);
  corpus.fingerprint = fmt::format("{:016x}", corpus.train.fingerprint());
  return corpus;
}

}  // namespace ringlet
