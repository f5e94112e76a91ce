// The three jobs of gpt2_ddp.
#pragma once

#include <apps/language/language_settings.hpp>
#include <ringlet/launch/world.hpp>

namespace ringlet {

// Fine-tunes or evaluates, continues a text, or prints the rows.
void run_language_job(World& world, const LanguageSettings& settings, const Flags& flags);

}  // namespace ringlet
