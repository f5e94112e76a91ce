// Seeded mutation fuzzing. A reader may accept a mutant or throw an InputError; anything else is a fault.
#pragma once

#include <functional>
#include <string>

namespace ringlet {

// Calls `read` on many mutants of `seed`.
void fuzz(const std::string& seed, const std::function<void(const std::string& mutant)>& read);

}  // namespace ringlet
