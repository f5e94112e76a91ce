// The words that a command line or a TOML file gives to each flag. CLI11 reads both.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace ringlet {

struct FlagSyntax {
  std::vector<std::string> names;  // with dashes, the main one first
  std::string heading, help;
  std::string value_name;  // as in "N"; empty for a flag without a value
  std::string shown_default;
};

std::string with_dashes(std::string name);

// By each flag's main name, in the order given. A flag without a value has "true".
// Empty after --help or --version.
std::optional<std::map<std::string, std::vector<std::string>>> read_command_line(
    const std::string& description, const std::vector<FlagSyntax>& flags, int argc, const char* const* argv);

// Each key as a flag's name, with its value or the elements of its array.
std::vector<std::pair<std::string, std::vector<std::string>>> read_config(const std::string& path);

}  // namespace ringlet
