// Trains a GPT-2 or a Llama, on prompts or on running text, or continues a text with it.
#include <apps/language/program.hpp>
#include <ringlet/train/launch.hpp>

namespace rl = ringlet;

int main(int argc, char** argv) {
  rl::Flags flags(
      "Trains a GPT-2 or a Llama on prompts or running text: --from-scratch, or from --init, a Hugging Face "
      "folder or hub name.");
  rl::LanguageSettings settings;
  settings.add_flags(flags);

  const auto after_parsing = [&] {
    settings.resolve(flags);
    return settings.only_prints() ? std::optional(1) : std::nullopt;
  };
  const auto run = [&](rl::World& world) { rl::run_language_job(world, settings, flags); };
  return rl::launch(flags, argc, argv, run, {after_parsing});
}
