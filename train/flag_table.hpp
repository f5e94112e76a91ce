// What Flags keeps of each flag.
#pragma once

#include <list>

#include <ringlet/train/command_line.hpp>
#include <ringlet/train/flags.hpp>

namespace ringlet {

// Where a flag's value comes from. A later source overrides an earlier one.
enum class FlagSource { none, value_of_run, given_to_run, config, command_line };

struct FlagEntry : FlagSyntax, Flag {
  // Exactly one of the two is set. A run's own values are not `checked`: a program may choose what
  // a user may not.
  std::function<void(const std::string& word, bool checked)> set_one;
  std::function<void(const Flags::Words& words, bool checked)> set_all;
  std::function<std::string()> json;
  bool joins_array = false;  // an array stands for one word with commas
  bool gives_way = false;

  FlagSource source = FlagSource::none;
  Flags::Words words;
};

struct Flags::Table {
  struct Rivals {
    std::string one, other;
    bool exclusive;
  };

  FlagEntry& add(const std::string& names, const std::string& help, const std::string& value_name);
  FlagEntry* find(const std::string& name);
  FlagSource source_of_rivals(const FlagEntry& entry);
  // Unless the flag or a rival has a stronger source.
  void take(FlagEntry& entry, const Words& words, FlagSource source);
  void take_config();

  std::string description, heading = "Options", config;
  bool adds_shared = false;
  std::list<FlagEntry> entries;
  std::list<FlagEntry> replaced;  // those that gave way, which their makers still fill in
  std::vector<Rivals> rivals;
  std::vector<std::string> notices;  // they wait for rank 0, since every process parses
  std::function<void()> parsed;
  std::function<void(World&)> joined;
};

}  // namespace ringlet
