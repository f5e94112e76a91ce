#include <apps/language/program.hpp>

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <filesystem>

#include <fmt/format.h>

#include <apps/language/language_task.hpp>
#include <ringlet/core/error.hpp>
#include <ringlet/io/json_text.hpp>
#include <ringlet/train/trainer.hpp>

namespace ringlet {
namespace {

namespace fs = std::filesystem;
using Report = std::vector<std::string>;

void print_lines(std::FILE* stream, const Report& report) {
  for (const std::string& line : report) std::fwrite((line + "\n").data(), 1, line.size() + 1, stream);
  std::fflush(stream);
}

// --init is a whole model, or only weights. Then --model names the rest, or it lies beside the weights.
ModelFolder open_model(const LanguageSettings& settings) {
  const std::string& init = settings.training.init;
  std::error_code error;
  if (!fs::is_regular_file(init, error)) {
    if (!settings.model.empty() && settings.model != init) {
      fail<InputError>("--model goes with a file of weights, but --init {} is not a file", init);
    }
    return ModelFolder(find_gpt2(init));
  }
  if (!settings.model.empty()) return ModelFolder(find_gpt2(settings.model), init);
  const fs::path beside = fs::absolute(init).parent_path();
  for (const fs::path& folder : {beside, beside / "best"}) {
    if (fs::exists(folder / "config.json")) return ModelFolder(folder, init);
  }
  fail<InputError>("{} has no config.json beside it; give --model, the folder or hub name of its model",
                   init);
}

Corpus read_corpus(const LanguageSettings& settings, const Gpt2Config& config, Tokenizer& tokenizer,
                   Report& report) {
  RowLimits limits{.max_words = settings.max_words, .vocabulary_size = config.vocabulary_size};
  limits.max_length = settings.max_length.value_or(std::min(limits.max_length, config.positions));
  if (limits.max_length > config.positions) {
    fail<InputError>("--max-length {} exceeds the model's {} positions", limits.max_length, config.positions);
  }
  const auto read = [&](const std::string& path) {
    const ColumnRequest request{path, settings.column, ""};
    return path.empty() ? TokenRows() : read_token_rows(request, tokenizer, limits, report);
  };
  if (settings.val_data.empty()) {
    return split_rows(read(settings.data), settings.val_fraction, settings.split_seed);
  }

  Corpus corpus{read(settings.data), read(settings.val_data)};
  TokenRows unseen = rows_without(corpus.train, corpus.held_out);
  if (unseen.size() == corpus.train.size()) return corpus;
  if (unseen.empty()) {
    report.emplace_back(
        "warning: --val-data has every row of --data, so its loss is not that of unseen text");
  } else {
    report.push_back(
        fmt::format("dropped {} training rows that --val-data has too", corpus.train.size() - unseen.size()));
    corpus.train = std::move(unseen);
  }
  return corpus;
}

void freeze(Gpt2& model, const std::string& unfreeze_from) {
  if (unfreeze_from == "all") return;
  const int blocks = model.config().blocks;
  int first = blocks * 3 / 4;
  const char* end = unfreeze_from.data() + unfreeze_from.size();
  const std::from_chars_result parsed = std::from_chars(unfreeze_from.data(), end, first);
  if (!unfreeze_from.empty() &&
      (parsed.ec != std::errc() || parsed.ptr != end || first < 0 || first > blocks)) {
    fail<InputError>("--unfreeze-from takes `all` or a number from 0 to {}, not '{}'", blocks, unfreeze_from);
  }
  model.freeze_below(first);
}

std::string summary_of(const Gpt2& model, const Corpus& corpus) {
  int64_t all = 0, trainable = 0;
  for (const auto& [name, tensor] : model.config().ties_head ? model.body().state() : model.state()) {
    all += tensor.count();
    trainable += tensor.requires_grad() ? tensor.count() : 0;
  }
  return fmt::format("{} rows to train on and {} held out; {} of {} parameters are trainable",
                     corpus.train.size(), corpus.held_out.size(), trainable, all);
}

}  // namespace

void fine_tune(World& world, const LanguageSettings& settings, const Flags& flags) {
  const ModelFolder folder = open_model(settings);
  Report report;
  Corpus corpus;
  world.take_time([&] {
    Tokenizer tokenizer = load_tokenizer(folder.path());
    corpus = read_corpus(settings, folder.config(), tokenizer, report);
  });
  if (settings.training.eval_only && corpus.held_out.empty()) {
    fail<InputError>("no row is held out for --eval; give --val-data, or a higher --val-fraction");
  }
  if (!settings.training.eval_only && corpus.train.empty()) {
    fail<InputError>("--val-fraction 1 leaves no row to train on");
  }

  Gpt2Config config = folder.config();
  if (settings.dropout) {
    config.embedding_dropout = config.attention_dropout = config.residual_dropout =
        static_cast<float>(*settings.dropout);
  }
  Gpt2 model(config);
  freeze(model, settings.unfreeze_from);
  report.push_back(summary_of(model, corpus));
  if (world.is_main()) print_lines(stdout, report);

  LanguageTask task(model, folder, std::move(corpus), world, settings.training.sampling());
  const std::string out = train(world, task, settings.training, flags).folder;
  if (out.empty() || fs::exists(out + "/best.safetensors")) return;
  world.take_time([&] { task.on_best(out); });
  print_lines(stdout, {fmt::format("Nothing was evaluated, so {}/best has the last weights", out)});
}

void print_continuation(const LanguageSettings& settings) {
  const ModelFolder folder = open_model(settings);
  const Gpt2Config& config = folder.config();
  Tokenizer tokenizer = load_tokenizer(folder.path());
  std::vector<int32_t> prompt = tokenizer.encode(*settings.prompt);
  if (prompt.empty()) prompt = {tokenizer.end_of_text()};  // which also begins a text
  check_ids(prompt, tokenizer, config.vocabulary_size);
  const int64_t room = config.positions - std::ssize(prompt);
  if (room < 1) {
    fail<InputError>("the text has {} tokens, and the model's {} positions leave no room for more",
                     prompt.size(), config.positions);
  }

  Gpt2 model(config);
  model.eval();
  print_lines(stderr, folder.load_into(model));
  const std::vector<int32_t> continuation =
      generate(model, prompt, std::min(settings.max_new_tokens, room), tokenizer.end_of_text(),
               settings.sampling, Random({static_cast<uint64_t>(settings.training.seed)}));
  print_lines(stdout, {*settings.prompt + tokenizer.decode(continuation)});
  if (std::ssize(continuation) == room && room < settings.max_new_tokens) {
    print_lines(stderr, {fmt::format("stopped at the last of the model's {} positions", config.positions)});
  }
}

void print_rows(const LanguageSettings& settings) {
  const ModelFolder folder = open_model(settings);
  Tokenizer tokenizer = load_tokenizer(folder.path());
  Report report;
  const Corpus corpus = read_corpus(settings, folder.config(), tokenizer, report);
  print_lines(stderr, report);
  for (const auto& [side, rows] :
       {std::pair("train", &corpus.train), std::pair("held-out", &corpus.held_out)}) {
    for (const TokenRow& row : *rows) {
      fmt::print("{{\"side\":\"{}\",\"ids\":[{}],\"text\":{}}}\n", side, fmt::join(row, ","),
                 json_string(tokenizer.decode(row)));
    }
  }
}

}  // namespace ringlet
