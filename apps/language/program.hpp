// The three jobs of gpt2_ddp.
#pragma once

#include <apps/language/language_settings.hpp>
#include <ringlet/launch/world.hpp>

namespace ringlet {

// With --eval it only evaluates.
void fine_tune(World& world, const LanguageSettings& settings, const Flags& flags);
void print_continuation(const LanguageSettings& settings);
void print_rows(const LanguageSettings& settings);

}  // namespace ringlet
