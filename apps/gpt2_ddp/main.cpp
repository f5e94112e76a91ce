// Fine-tunes a Hugging Face GPT-2 on a table of prompts, or continues a text with it.
#include <apps/language/program.hpp>
#include <ringlet/train/launch.hpp>

namespace rl = ringlet;

int main(int argc, char** argv) {
  rl::Flags flags(
      "Fine-tunes a Hugging Face GPT-2 on a table of prompts. --init takes its folder or hub name.");
  rl::LanguageSettings settings;
  settings.add_flags(flags);

  const auto after_parsing = [&] {
    settings.resolve(flags);
    return settings.only_prints() ? std::optional(1) : std::nullopt;
  };
  const auto run = [&](rl::World& world) { rl::run_language_job(world, settings, flags); };
  return rl::launch(flags, argc, argv, run, {after_parsing});
}
