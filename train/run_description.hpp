// run.json. Settings and flags are JSON text.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <ringlet/launch/world.hpp>
#include <ringlet/train/flags.hpp>
#include <ringlet/train/task.hpp>

namespace ringlet {

struct RunDescription {
  std::string fingerprint;
  Metadata settings;  // as `Flags::values`
  Metadata given;     // as `given_flags`
  Metadata about;     // once it is read: the program, its version, the hardware and the number of samples
};

std::string describe_run(World& world, const RunDescription& run, int64_t samples);
// Empty unless `folder` has a run.json that Ringlet wrote.
std::optional<RunDescription> read_run_description(const std::string& folder);

// Each member's value as JSON text. Empty unless `text` is a JSON object.
std::optional<Metadata> json_members(std::string_view text);

// The words of each flag that the user gave and that a resume inherits.
Metadata given_flags(const Flags& flags);
// Each value as the words that would give it to a flag. Those that are null are left out.
std::map<std::string, Flags::Words> words_of(const Metadata& values);

}  // namespace ringlet
