#include <apps/language/program.hpp>

#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <filesystem>

#include <fmt/format.h>

#include <apps/language/language_task.hpp>
#include <ringlet/core/error.hpp>
#include <ringlet/core/memory_limit.hpp>
#include <ringlet/core/printable.hpp>
#include <ringlet/io/json_text.hpp>
#include <ringlet/train/trainer.hpp>

namespace ringlet {
namespace {

namespace fs = std::filesystem;
using Report = std::vector<std::string>;

void print_lines(std::FILE* stream, const Report& report) {
  for (const std::string& line : report) fmt::print(stream, "{}\n", printable(line));
  std::fflush(stream);
}

// A file or a pipe gets it as it is.
void print_result(const std::string& line) {
  static const bool is_terminal = isatty(STDOUT_FILENO) != 0;
  fmt::print("{}\n", is_terminal ? printable(line) : line);
}

// --init is a whole model, or only weights. Then --model names the rest, or it lies beside the weights.
ModelFolder open_init(const LanguageSettings& settings) {
  const std::string& init = settings.training.init;
  std::error_code error;
  if (settings.from_scratch) {
    if (fs::is_regular_file(init, error)) {
      fail<InputError>("--from-scratch takes a model's folder or hub name, but --init {} is a file", init);
    }
    return ModelFolder::from_scratch(init.empty() ? "" : find_language_model(init, false), settings.fresh);
  }
  if (!fs::is_regular_file(init, error)) {
    if (!settings.model.empty() && settings.model != init) {
      fail<InputError>("--model goes with a file of weights, but --init {} is not a file", init);
    }
    return ModelFolder(find_language_model(init));
  }
  if (!settings.model.empty()) return ModelFolder(find_language_model(settings.model), init);
  const fs::path beside = fs::absolute(init).parent_path();
  for (const fs::path& folder : {beside, beside / "best"}) {
    if (fs::exists(folder / "config.json")) return ModelFolder(folder, init);
  }
  fail<InputError>("{} has no config.json beside it; give --model, the folder or hub name of its model",
                   init);
}

// A run outlasts the model that it began with, since its folder `best` has the same configuration and
// tokenizer.
ModelFolder open_model(const LanguageSettings& settings) {
  const std::string best = settings.training.out + "/best";
  try {
    return open_init(settings);
  } catch (const InputError&) {
    if (!settings.training.earlier || !fs::exists(best + "/config.json")) throw;
  }
  return ModelFolder(best);
}

// Collective. Only rank 0 needs the weights.
std::optional<TextRules> saved_rules(World& world, const LanguageSettings& settings,
                                     const ModelFolder& folder) {
  if (const std::optional<EarlierRun>& run = settings.training.earlier) {
    std::optional<TextRules> rules = TextRules::from(run->metadata, run->checkpoint);
    if (rules || !run->metadata.contains("ringlet.setting.data")) return rules;
    return TextRules::of_format_1(run->metadata.at("ringlet.setting.data"));
  }
  Metadata found, metadata;
  if (world.is_main() && folder.has_weights())
    world.take_time([&] { found = text_metadata_of(folder.weights()); });
  for (const auto& [key, unused] : TextRules().metadata()) {
    if (std::string value = world.broadcast(found[key]); !value.empty()) metadata[key] = std::move(value);
  }
  return TextRules::from(metadata, settings.training.init);
}

struct Text {
  Tokenizer tokenizer;
  Corpus corpus;
};

Text read_text(World& world, const LanguageSettings& settings, const ModelFolder& folder) {
  const std::optional<TextRules> saved = saved_rules(world, settings, folder);
  std::optional<Text> text;
  const auto read = [&] {
    const bool resumes_format_1 = settings.training.earlier && saved && saved->format_1_fingerprint;
    Tokenizer tokenizer = folder.tokenizer(resumes_format_1);
    Corpus corpus = read_corpus(settings, folder, tokenizer, saved, world.threads() * world.local_size());
    text.emplace(Text{std::move(tokenizer), std::move(corpus)});
  };
  // Rank 0 goes first with running text, so that it is the one to tokenize it and to show the progress.
  if (settings.packs && world.is_main()) world.take_time(read);
  if (settings.packs) world.broadcast("");
  if (!text) world.take_time(read);
  return *std::move(text);
}

// The first block that trains, or nothing if --unfreeze-from freezes nothing.
std::optional<int> first_trainable_block(const LanguageSettings& settings, int blocks) {
  const std::string& given = settings.unfreeze_from;
  const bool has_default = settings.training.freeze.empty() && !settings.from_scratch;
  if (given == "all" || (given.empty() && !has_default)) return std::nullopt;
  int first = blocks * 3 / 4;
  const char* end = given.data() + given.size();
  const std::from_chars_result parsed = std::from_chars(given.data(), end, first);
  if (!given.empty() && (parsed.ec != std::errc() || parsed.ptr != end || first < 0 || first > blocks)) {
    fail<InputError>("--unfreeze-from takes `all` or a number from 0 to {}, not '{}'", blocks, given);
  }
  return first;
}

// What a GPU lacks, its allocator reports at once. A host would fill its memory first.
void require_room(World& world, const ModelFolder& folder, double batch_values = 0, int64_t batch_size = 0) {
  if (world.device() == Device::cuda) return;
  const double weights = sizeof(float) * folder.architecture().parameters;
  require_memory(weights, folder.name());
  require_memory(weights + sizeof(float) * batch_values, fmt::format("--batch-size {}", batch_size));
}

// At least so many values are alive during the forward pass of an average batch.
double batch_values(const RowSet& set, const LanguageSettings& settings, int ranks,
                    const LanguageSizes& sizes, int kept_blocks) {
  const double rows = std::min<double>(settings.training.batch_size, static_cast<double>(set.size()) / ranks);
  const auto width = static_cast<double>(sizes.width), inner = static_cast<double>(sizes.inner_width);
  const double of_a_block = settings.recomputes ? width : 7 * width + inner;
  return rows * set.mean_inputs() * (2 * width + inner + kept_blocks * of_a_block);
}

std::string summary_of(const LanguageModel& model, const Corpus& corpus) {
  int64_t all = 0, trainable = 0;
  for (const Tensor& tensor : model.parameters()) {
    all += tensor.count();
    trainable += tensor.requires_grad() ? tensor.count() : 0;
  }
  const std::string tested =
      corpus.test.size() > 0 ? fmt::format(", and {} to test", corpus.test.size()) : "";
  const std::string rows =
      corpus.rules.packs ? fmt::format("blocks of {} tokens", corpus.rules.max_length.value()) : "rows";
  return fmt::format("{} {} to train on and {} held out{}; {} of {} parameters are trainable",
                     corpus.train.size(), rows, corpus.held_out.size(), tested, trainable, all);
}

void fine_tune(World& world, const LanguageSettings& settings, const Flags& flags) {
  const TrainSettings& training = settings.training;
  ModelFolder folder = open_model(settings);
  const auto [tokenizer, corpus] = read_text(world, settings, folder);
  folder.set_end_of_text(tokenizer.end_of_text());
  if (world.is_main()) print_lines(stdout, corpus.report);
  if (training.eval_only && corpus.held_out.size() == 0) {
    fail<InputError>("no row is held out for --eval{}",
                     corpus.rules.trained.to_text().empty() && corpus.rules.trained_starts.empty()
                         ? "; give --val-data, or a higher --val-fraction"
                         : " that the weights were not trained on; give other text as --val-data");
  }
  if (!training.eval_only && corpus.train.size() == 0)
    fail<InputError>("--val-fraction 1 leaves no row to train on");

  const LanguageSizes& sizes = folder.sizes();
  const std::optional<int> first_block = first_trainable_block(settings, sizes.blocks);
  const int kept_blocks =
      training.eval_only || !training.freeze.empty() ? 0 : sizes.blocks - first_block.value_or(0);
  if (world.is_main() && !training.earlier && !settings.from_scratch) folder.check_sizes();
  const RowSet& rows = training.eval_only ? corpus.held_out : corpus.train;
  require_room(world, folder,
               batch_values(rows, settings, training.shards_or(world.size()), sizes, kept_blocks),
               training.batch_size);
  const std::unique_ptr<LanguageModel> model = folder.architecture().make(settings.dropout);
  if (settings.from_scratch && !training.earlier) {
    Random random({static_cast<uint64_t>(training.seed)});
    world.take_time([&] { model->initialize(random, folder.architecture().first_deviation); });
  }
  if (first_block) model->freeze_below(*first_block);
  if (settings.recomputes) model->recompute_blocks();
  training.freeze_parameters(*model);
  if (world.is_main()) print_lines(stdout, {summary_of(*model, corpus)});

  LanguageTask task(*model, folder, tokenizer, corpus, world, settings);
  const std::string out = train(world, task, training, flags).folder;
  if (out.empty() || fs::exists(out + "/best.safetensors")) return;
  world.take_time([&] { task.on_best(out); });
  print_lines(stdout, {fmt::format("Nothing was evaluated, so {}/best has the last weights", out)});
}

void print_continuation(World& world, const LanguageSettings& settings) {
  const ModelFolder folder = open_model(settings);
  const LanguageSizes& config = folder.sizes();
  const Tokenizer tokenizer = folder.tokenizer();
  std::vector<int32_t> prompt = tokenizer.encode_from_start(*settings.prompt);
  if (prompt.empty()) prompt = {tokenizer.end_of_text()};  // which also begins a text
  check_ids(prompt, tokenizer, config.vocabulary_size);
  const int64_t room = config.positions - std::ssize(prompt);
  if (room < 1) {
    fail<InputError>("the text has {} tokens, and the model's {} positions leave no room for more",
                     prompt.size(), config.positions);
  }

  folder.check_sizes();
  require_room(world, folder);
  const std::unique_ptr<LanguageModel> model = folder.architecture().make(std::nullopt);
  model->eval();
  print_lines(stderr, folder.load_into(*model));
  std::vector<int32_t> ends = folder.further_ends();
  ends.push_back(tokenizer.end_of_text());
  const std::vector<int32_t> continuation =
      generate(*model, prompt, std::min(settings.max_new_tokens, room), ends, settings.sampling,
               Random({static_cast<uint64_t>(settings.training.seed)}));
  print_result(*settings.prompt + tokenizer.decode(continuation));
  std::fflush(stdout);
  if (std::ssize(continuation) == room && room < settings.max_new_tokens) {
    print_lines(stderr, {fmt::format("stopped at the last of the model's {} positions", config.positions)});
  }
}

void print_rows(World& world, const LanguageSettings& settings) {
  const auto [tokenizer, corpus] = read_text(world, settings, open_model(settings));
  if (!world.is_main()) return;
  print_lines(stderr, corpus.report);
  for (const auto& [side, set] : {std::pair("train", &corpus.train), std::pair("held-out", &corpus.held_out),
                                  std::pair("test", &corpus.test)}) {
    std::vector<int32_t> room;
    for (int64_t index = 0; index < set->size(); ++index) {
      const TokenRow row = set->row(index, room);
      const std::string scored =
          row.first_target > 1 ? fmt::format(R"(,"first_target":{})", row.first_target) : "";
      print_result(fmt::format(R"({{"side":"{}","ids":[{}],"text":{}{}}})", side, fmt::join(row.ids, ","),
                               json_string(tokenizer.decode(row.ids)), scored));
    }
  }
}

}  // namespace

void run_language_job(World& world, const LanguageSettings& settings, const Flags& flags) {
  if (world.is_main()) print_lines(stderr, settings.notices(flags));
  if (settings.prompt) {
    if (world.is_main()) print_continuation(world, settings);
    return;
  }
  if (settings.data.empty() && !settings.training.eval_only) {
    fail<InputError>("give --data FILE to train on: --out has no run that names it");
  }
  if (settings.shows_data) return print_rows(world, settings);
  fine_tune(world, settings, flags);
}

}  // namespace ringlet
