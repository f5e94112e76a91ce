#include <ringlet/train/flags.hpp>

#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <sstream>

#include <ringlet/core/error.hpp>
#include <ringlet/core/printable.hpp>
#include <ringlet/launch/report.hpp>
#include <ringlet/launch/world.hpp>
#include <ringlet/train/flag_table.hpp>

namespace ringlet {
namespace {

// `no_eval = false` in a file says no more than leaving it out.
bool is_turned_off(const FlagEntry& entry) {
  return entry.value_name.empty() && !entry.words.empty() && entry.words.back() == "false";
}

bool is_given(const FlagEntry* entry, FlagSource since) {
  return entry != nullptr && entry->source >= since && !is_turned_off(*entry);
}

Flags::Words from_array(const FlagEntry& entry, const Flags::Words& elements) {
  return entry.joins_array ? Flags::Words{fmt::format("{}", fmt::join(elements, ","))} : elements;
}

// Returns whether a value was overridden by a later one.
bool set(FlagEntry& entry, const Flags::Words& words, bool checked) {
  if (entry.set_all) {
    entry.set_all(words, checked);
    return false;
  }
  if (words.empty()) fail<InputError>("{} needs a value", entry.names[0]);
  std::set<std::string> values;
  for (const std::string& word : words) {
    entry.set_one(word, checked);
    values.insert(entry.json());
  }
  return values.size() > 1;
}

}  // namespace

FlagEntry& Flags::Table::add(const std::string& names, const std::string& help,
                             const std::string& value_name) {
  FlagEntry entry;
  std::istringstream list(with_dashes(names));
  for (std::string name; std::getline(list, name, ',');) entry.names.push_back(name);
  entry.heading = heading;
  entry.help = help;
  entry.value_name = value_name;
  entry.gives_way = adds_shared;
  for (const std::string& name : entry.names) {
    const FlagEntry* other = find(name);
    if (other == nullptr) continue;
    if (entry.gives_way) return replaced.emplace_back(entry);
    if (!other->gives_way) fail("the flag {} is defined twice", name);
    entries.remove_if([&](const FlagEntry& each) { return &each == other; });
  }
  return entries.emplace_back(entry);
}

FlagEntry* Flags::Table::find(const std::string& name) {
  const std::string wanted = with_dashes(name);
  const auto entry = std::ranges::find_if(
      entries, [&](const FlagEntry& each) { return std::ranges::count(each.names, wanted) > 0; });
  return entry == entries.end() ? nullptr : &*entry;
}

FlagSource Flags::Table::source_of_rivals(const FlagEntry& entry) {
  FlagSource strongest = FlagSource::none;
  for (const Rivals& pair : rivals) {
    const FlagEntry *one = find(pair.one), *other = find(pair.other);
    const FlagEntry* rival = one == &entry ? other : other == &entry ? one : nullptr;
    if (is_given(rival, FlagSource::given_to_run)) strongest = std::max(strongest, rival->source);
  }
  return strongest;
}

void Flags::Table::take(FlagEntry& entry, const Words& words, FlagSource source) {
  // What a run resolved agrees with what it was given, so only this job's flags can displace it.
  const FlagSource rank = std::max(source, FlagSource::given_to_run);
  if (entry.source > rank || source_of_rivals(entry) > rank) return;
  if (set(entry, words, source >= FlagSource::config)) {
    const std::string& name = entry.names[0];
    // Scripts override a flag by repeating it, but a file has no such use.
    if (entry.is_input || source != FlagSource::command_line) {
      fail<InputError>("{} takes one value, but was given {}", name, words.size());
    }
    notices.push_back(fmt::format("{} is given more than once, and the last value holds{}", name,
                                  entry.is_secret ? "" : ": " + entry.json()));
  }
  entry.source = source;
  entry.words = entry.set_all ? words : Words{words.back()};
  if (source == FlagSource::value_of_run) entry.words.clear();
}

void Flags::Table::take_config() {
  std::map<FlagEntry*, Words> given;
  for (const auto& [name, elements] : read_config(config)) {
    FlagEntry* entry = find(name);
    if (entry == nullptr || name == "--config") {
      fail<InputError>("{}: {} is no flag that a file can give; --help lists the flags", config,
                       shown(without_password(name.substr(2))));
    }
    const Words words = from_array(*entry, elements);
    given[entry].insert(given[entry].end(), words.begin(), words.end());
  }
  try {
    for (const auto& [entry, words] : given) take(*entry, words, FlagSource::config);
  } catch (const InputError& error) {
    fail<InputError>("{}: {}", config, error.what());
  }
}

Flags::Flags(const std::string& description) : table_(std::make_unique<Table>()) {
  table_->description = description;
  shared_section("Options");
  text("--config", table_->config, "A TOML file of flags; the command line wins").input().local().transient();
  section("Options");
}

Flags::~Flags() = default;

void Flags::section(const std::string& heading) {
  table_->heading = heading;
  table_->adds_shared = false;
}

void Flags::shared_section(const std::string& heading) {
  table_->heading = heading;
  table_->adds_shared = true;
}

void Flags::alias(const std::string& name, const std::string& other) {
  FlagEntry* entry = table_->find(name);
  if (entry == nullptr) fail("there is no flag {} to call {}", name, other);
  entry->names.push_back(with_dashes(other));
}

void Flags::rivals(const std::string& one, const std::string& other) {
  table_->rivals.push_back({one, other, false});
}

void Flags::exclusive(const std::string& one, const std::string& other) {
  table_->rivals.push_back({one, other, true});
}

bool Flags::parse(int argc, const char* const* argv) {
  const auto given =
      read_command_line(table_->description, {table_->entries.begin(), table_->entries.end()}, argc, argv);
  if (!given) return false;
  for (const auto& [name, words] : *given) table_->take(*table_->find(name), words, FlagSource::command_line);
  if (!table_->config.empty()) table_->take_config();
  for (const auto& [one, other, exclusive] : table_->rivals) {
    if (exclusive && given_now(one) && given_now(other)) {
      fail<InputError>("{} and {} contradict each other", one, other);
    }
  }
  if (table_->parsed) table_->parsed();
  return true;
}

bool Flags::given(const std::string& name) const {
  return is_given(table_->find(name), FlagSource::given_to_run);
}

bool Flags::given_now(const std::string& name) const {
  return is_given(table_->find(name), FlagSource::config);
}

bool Flags::chosen(const std::string& name) const {
  const FlagEntry* entry = table_->find(name);
  return entry != nullptr && std::max(entry->source, table_->source_of_rivals(*entry)) != FlagSource::none;
}

Flags::Words Flags::given_among(const Words& names, const Words& except) const {
  Words found;
  for (const FlagEntry& entry : table_->entries) {
    const auto means_it = [&](const std::string& name) {
      return name == entry.heading || table_->find(name) == &entry;
    };
    if (is_given(&entry, FlagSource::config) && std::ranges::any_of(names, means_it) &&
        std::ranges::none_of(except, means_it)) {
      found.push_back(entry.names[0]);
    }
  }
  return found;
}

void Flags::refuse(const Words& names, const std::string& mode, const Words& except) const {
  const Words found = given_among(names, except);
  if (found.empty()) return;
  fail<InputError>("{} {} not go with {}", fmt::join(found, ", "), found.size() == 1 ? "does" : "do", mode);
}

std::map<std::string, std::string> Flags::values() const {
  std::map<std::string, std::string> values;
  for (const State& state : states()) {
    std::string key = state.name.substr(2);
    std::ranges::replace(key, '-', '_');
    values[key] = state.json;
  }
  return values;
}

std::vector<Flags::State> Flags::states() const {
  std::vector<State> states;
  for (const FlagEntry& entry : table_->entries) {
    State& state = states.emplace_back(State{entry, entry.names[0], entry.json()});
    if (entry.is_secret) {
      if (state.json != "null" && state.json != R"("")") state.json = R"("***")";
      continue;
    }
    for (const std::string& word : entry.words) state.words.push_back(without_password(word));
  }
  return states;
}

void Flags::inherit(const std::map<std::string, Words>& values, const std::map<std::string, Words>& words) {
  for (FlagEntry& entry : table_->entries) {
    const std::string& name = entry.names[0];
    if (entry.is_transient) continue;
    if (words.contains(name)) {
      table_->take(entry, words.at(name), FlagSource::given_to_run);
    } else if (values.contains(name)) {
      table_->take(entry, from_array(entry, values.at(name)), FlagSource::value_of_run);
    }
  }
}

void Flags::set_hooks(std::function<void()> parsed, std::function<void(World&)> joined) {
  table_->parsed = std::move(parsed);
  table_->joined = std::move(joined);
}

void Flags::join(World& world) const {
  if (world.is_main()) std::ranges::for_each(table_->notices, tell_user);
  if (table_->joined) table_->joined(world);
}

}  // namespace ringlet
