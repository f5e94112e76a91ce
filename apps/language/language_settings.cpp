#include <apps/language/language_settings.hpp>

#include <fmt/format.h>

#include <ringlet/core/error.hpp>

namespace ringlet {

void LanguageSettings::add_flags(Flags& flags) {
  flags.section("Model");
  flags.text("--model", model, "A Hugging Face folder or hub name, unless --init is one; by default GPT-2")
      .input()
      .local();
  flags
      .text(
          "--unfreeze-from", unfreeze_from,
          "Freeze the embeddings and the blocks below this one, or nothing with `all`; without --freeze, by "
          "default all but the last quarter")
      .fixed();
  flags.number("--dropout", dropout, "Every dropout probability; by default the model's own", {0, 1});
  flags.toggle("--recompute", recomputes, "Compute each block again in the backward pass, to save memory");

  flags.section("From scratch");
  flags
      .toggle("--from-scratch", from_scratch,
              "Train fresh weights, of --init's configuration or of these sizes")
      .fixed();
  flags.number("--n-layer", fresh.blocks, "Blocks; by default --init's, or 12", {1, 1024}).fixed();
  flags.number("--n-head", fresh.heads, "Attention heads; by default --init's, or 12", {1, 1 << 16}).fixed();
  flags.number("--n-embd", fresh.width, "The width; by default --init's, or 768", {1, 1 << 16}).fixed();
  flags
      .text("--tokenizer", fresh.tokenizer,
            "`bytes`, or a model's folder or hub name; by default --init's, or bytes")
      .local();

  flags.section("Data");
  flags.list("--data", data, "A Parquet, CSV, TSV, JSON Lines or text file, or a folder of them").local();
  flags
      .toggle("--pack", packs, "Train on running text, or files of tokens, in blocks of --max-length targets")
      .fixed();
  flags.text("--column", column, "The column of prompts; by default `prompt`");
  flags.text("--completion-column", completion_column,
             "The column that follows the prompt and is scored; by default `completion`, and '' for none");
  flags.number("--max-length", max_length,
               "The most tokens in a row; by default 71, or the model's positions for a prompt with its "
               "completion; with --pack, the model's positions up to 1024",
               {2, 1e9});
  flags.toggle("--truncate", truncates, "Cut a longer text there; by default it goes on in further rows");
  flags.number("--max-words", max_words, "Drop texts of more words; by default, and with 0, all stay",
               {0, 1e15});
  flags.number("--val-fraction", val_fraction,
               "The share that is held out; by default that of --init, or 0.2", {0, 1});
  flags.number("--split-seed", split_seed,
               "Seed of the choice of that share; by default that of --init, or 42", {0});
  flags.list("--val-data", val_data, "Held-out text, in place of --val-fraction").local();
  flags.exclusive("--val-data", "--val-fraction");
  flags.list("--test-data", test_data, "Text that is scored once, at the end").local();
  flags.toggle("--show-data", shows_data, "Print each row's side, tokens and text as JSON Lines, and exit")
      .transient();

  flags.section("Generation");
  flags.text("--generate", prompt, "Continue this text, and exit").input().transient();
  flags.number("--max-new-tokens", max_new_tokens, "The most tokens to add", {1, 1e9}).transient();
  flags
      .number("--temperature", sampling.temperature, "0 is greedy; by default 1 with --top-k or --top-p",
              {0, 1e6})
      .transient();
  flags.number("--top-k", sampling.top_k, "Sample among so many of the likeliest tokens; 0 for all", {0, 1e9})
      .transient();
  flags.number("--top-p", sampling.top_p, "Sample among the likeliest tokens that add up to this", {0, 1})
      .transient();

  training.add_flags(flags);
}

void LanguageSettings::resolve(const Flags& flags) {
  if (training.init.empty()) training.init = model.empty() && !from_scratch ? "openai-community/gpt2" : model;
  if (from_scratch) flags.refuse({"--eval"}, "--from-scratch, whose weights are random");
  if (const Flags::Words sizes = flags.given_among({"From scratch"}, {"--from-scratch"});
      !sizes.empty() && !from_scratch) {
    fail<InputError>("{} belongs to --from-scratch", sizes[0]);
  }
  fresh.positions = max_length.value_or(fresh.positions);
  refuses_packing = !packs && flags.given("--pack");
  if (packs) {
    flags.refuse({"--truncate", "--max-words", "--split-seed"}, "--pack, which takes all text in order");
    // A block is far longer than a prompt, and a corpus than a table of them.
    if (!flags.chosen("--batch-size")) training.batch_size = 8;
    if (!flags.chosen("--epochs")) training.epochs = 1;
    if (!flags.chosen("--eval-every") && training.evaluates) training.eval_every = 250;
  }
  training.check(flags);

  if (prompt) {
    const Flags::Words others = flags.given_among({"Data", "From scratch", "Training", "Optimizer", "Files",
                                                   "--unfreeze-from", "--dropout", "--recompute"},
                                                  {"--init", "--seed"});
    if (!others.empty()) {
      fail<InputError>("--generate only continues a text, so {} does not go with it", others[0]);
    }
    if (!flags.given("--temperature") && (flags.given("--top-k") || flags.given("--top-p"))) {
      sampling.temperature = 1;
    }
    return;
  }
  if (const Flags::Words others = flags.given_among({"Generation"}); !others.empty()) {
    fail<InputError>("{} belongs to --generate", others[0]);
  }
  const bool only_scores = training.eval_only && !(val_data.empty() && test_data.empty());
  if (data.empty() && !only_scores && !training.resume) {
    fail<InputError>("give --data FILE to train on, or --generate TEXT; --help lists the flags");
  }
}

std::vector<std::string> LanguageSettings::notices(const Flags& flags) const {
  Flags::Words unused;
  if (shows_data) {
    Flags::Words used = {"--init", "--eval", "--resume"};
    if (training.resume) used.emplace_back("--out");
    unused = flags.given_among(
        {"Training", "Optimizer", "Files", "--unfreeze-from", "--dropout", "--recompute"}, used);
  } else if (training.eval_only) {
    unused = flags.given_among({"--unfreeze-from", "--dropout", "--recompute"});
  } else if (prompt && sampling.temperature == 0) {
    unused = flags.given_among({"--top-k", "--top-p", "--seed"});
  }
  if (only_prints() && flags.given_now("--nproc") && flags.values().at("nproc") != "1")
    unused.emplace_back("--nproc");
  if (unused.empty()) return {};
  const char* job = shows_data ? "--show-data" : prompt ? "this --generate" : "--eval";
  return {fmt::format("Notice: {} does not use {}", job, fmt::join(unused, ", "))};
}

}  // namespace ringlet
