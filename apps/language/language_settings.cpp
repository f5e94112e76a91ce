#include <apps/language/language_settings.hpp>

#include <ringlet/core/error.hpp>

namespace ringlet {

void LanguageSettings::add_flags(Flags& flags) {
  flags.section("Model");
  flags.text("--model", model, "A Hugging Face folder or hub name, unless --init is one; by default GPT-2");
  flags.text("--unfreeze-from", unfreeze_from,
             "The first block that trains, by default the last quarter's; `all` trains the embeddings too");
  flags.number("--dropout", dropout, "Every dropout probability; by default the model's own", {0, 1});

  flags.section("Data");
  flags.text("--data", data, "A Parquet, CSV, TSV, JSON Lines or text file of prompts").local();
  flags.text("--column", column, "The column of prompts; by default `prompt`");
  flags.number("--max-length", max_length, "Cut rows to so many tokens; by default 71", {2, 1e9});
  flags.number("--max-words", max_words, "Drop rows of more words; 0 keeps all", {0, 1e15});
  flags.number("--val-fraction", val_fraction, "The share of the rows that is held out", {0, 1});
  flags.number("--split-seed", split_seed, "Seed of the choice of held-out rows", {0});
  flags.text("--val-data", val_data, "A file of held-out prompts, in place of --val-fraction").local();
  flags.toggle("--show-data", shows_data, "Print each row's side, tokens and text as JSON Lines, and exit");

  flags.section("Generation");
  flags.text("--generate", prompt, "Continue this text, and exit");
  flags.number("--max-new-tokens", max_new_tokens, "The most tokens to add", {1, 1e9});
  flags.number("--temperature", sampling.temperature, "0 is greedy; by default 1 with --top-k or --top-p",
               {0, 1e6});
  flags.number("--top-k", sampling.top_k, "Sample among so many of the likeliest tokens; 0 for all",
               {0, 1e9});
  flags.number("--top-p", sampling.top_p, "Sample among the likeliest tokens that add up to this", {0, 1});

  training.add_flags(flags);
}

void LanguageSettings::resolve(const Flags& flags) {
  if (training.init.empty()) training.init = model.empty() ? "openai-community/gpt2" : model;
  training.check(flags);

  for (const char* flag : {"--max-new-tokens", "--temperature", "--top-k", "--top-p"}) {
    if (!prompt && flags.given(flag)) fail<InputError>("{} belongs to --generate", flag);
  }
  if (prompt) {
    for (const char* flag : {"--data", "--val-data", "--show-data", "--eval", "--out", "--resume"}) {
      if (flags.given(flag)) {
        fail<InputError>("--generate only continues a text, so {} does not go with it", flag);
      }
    }
    if (!flags.given("--temperature") && (flags.given("--top-k") || flags.given("--top-p"))) {
      sampling.temperature = 1;
    }
    return;
  }

  if (data.empty() && (val_data.empty() || !training.eval_only)) {
    fail<InputError>("give --data FILE to train on, or --generate TEXT; --help lists the flags");
  }
  if (!val_data.empty() && flags.given("--val-fraction")) {
    fail<InputError>("--val-data and --val-fraction contradict each other");
  }
}

}  // namespace ringlet
