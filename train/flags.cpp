#include <ringlet/train/flags.hpp>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <functional>
#include <sstream>

#include <CLI/CLI.hpp>

#include <ringlet/core/error.hpp>
#include <ringlet/core/version.hpp>
#include <ringlet/io/json_text.hpp>

namespace ringlet {
namespace {

// T, or what a std::optional<T> holds.
template <class T>
struct Plain {
  using Type = T;
};
template <class T>
struct Plain<std::optional<T>> {
  using Type = T;
};

std::string with_dashes(std::string name) {
  std::ranges::replace(name, '_', '-');
  return name;
}

std::vector<std::string> split_names(const std::string& names) {
  std::vector<std::string> list;
  std::istringstream stream(with_dashes(names));
  for (std::string name; std::getline(stream, name, ',');) list.push_back(name);
  return list;
}

// CLI11's own conversion would read 010 as octal and let "nan" through a range.
template <class Number>
Number parse_number(const std::string& flag, const std::string& text, Range range) {
  Number number{};
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data() + int{text.starts_with('+')}, end, number);
  const auto value = static_cast<double>(number);
  if (error == std::errc::result_out_of_range) fail<InputError>("{}: {} is out of range", flag, text);
  if (error != std::errc() || stop != end || !std::isfinite(value)) {
    fail<InputError>("{} takes a {}number, not '{}'", flag, std::is_integral_v<Number> ? "whole " : "", text);
  }
  if (value < range.low) fail<InputError>("{} must be at least {}, not {}", flag, range.low, text);
  if (value > range.high) fail<InputError>("{} must be at most {}, not {}", flag, range.high, text);
  return number;
}

std::string as_json(const std::string& text) { return json_string(text); }
std::string as_json(int number) { return std::to_string(number); }
std::string as_json(int64_t number) { return std::to_string(number); }
std::string as_json(double number) { return json_number(number); }
template <class T>
std::string as_json(const std::optional<T>& value) {
  return value ? as_json(*value) : "null";
}

}  // namespace

struct Flags::Parser {
  struct Entry {
    CLI::Option* option;
    std::function<std::string()> json;
  };

  // The flag is registered under its first name alone; `canonical` turns its other spellings into that.
  CLI::Option* add(const std::string& names, std::string help, std::function<void(const std::string&)> set,
                   std::function<std::string()> json) {
    const std::vector<std::string> list = split_names(names);
    for (size_t index = 1; index < list.size(); ++index) {
      aliases[list[index]] = list[0];
      help += fmt::format(" (also {})", list[index]);
    }
    const auto take = [set = std::move(set)](const CLI::results_t& words) {
      set(words.back());
      return true;
    };
    CLI::Option* option = app.add_option(list[0], take, help)->group(heading)->take_last();
    entries[list[0]] = {option, std::move(json)};
    return option;
  }

  std::string canonical(const std::string& name) const {
    const auto alias = aliases.find(with_dashes(name));
    return alias != aliases.end() ? alias->second : with_dashes(name);
  }

  // The command line with every flag under its first name, and its value as a word of its own.
  std::vector<std::string> canonical_words(int argc, const char* const* argv) const {
    std::vector<std::string> words;
    for (int index = 1; index < argc; ++index) {
      const std::string word = argv[index];
      if (!word.starts_with("--")) {
        words.push_back(word);
        continue;
      }
      const size_t equals = std::min(word.find('='), word.size());
      const std::string name = canonical(word.substr(0, equals));
      const auto entry = entries.find(name);
      const bool takes_value = entry != entries.end() && entry->second.option->get_expected_min() > 0;
      if (!takes_value) {
        words.push_back(entry == entries.end() ? word : name + word.substr(equals));
        continue;
      }
      // The value passes as it is, even if it is empty or looks like a flag's other spelling.
      const bool next_is_flag = index + 1 == argc || entries.contains(canonical(argv[index + 1]));
      if (equals == word.size() && next_is_flag) fail<InputError>("{} needs a value", name);
      words.push_back(name);
      words.push_back(equals < word.size() ? word.substr(equals + 1) : argv[++index]);
    }
    return words;
  }

  CLI::App app;
  std::string heading = "Options";
  std::map<std::string, Entry> entries;
  std::map<std::string, std::string> aliases;
};

Flags::Flags(const std::string& description) : parser_(std::make_unique<Parser>()) {
  parser_->app.description(description);
  parser_->app.set_help_flag("-h,--help", "Print this help");
  parser_->app.set_version_flag("--version", fmt::format("ringlet {}", version()), "Print the version");
  parser_->app.get_formatter()->column_width(34);
}

Flags::~Flags() = default;

void Flags::section(const std::string& heading) { parser_->heading = heading; }

template <class T>
void Flags::number(const std::string& names, T& value, const std::string& help, Range range) {
  using Number = typename Plain<T>::Type;
  const auto set = [&value, range, flag = split_names(names)[0]](const std::string& text) {
    value = parse_number<Number>(flag, text, range);
  };
  CLI::Option* option = parser_->add(names, help, set, [&value] { return as_json(value); });
  option->type_name(std::is_integral_v<Number> ? "N" : "X");
  if constexpr (std::is_same_v<T, Number>) {
    if (value >= range.low && value <= range.high) option->default_str(as_json(value));
  }
}

template void Flags::number(const std::string&, int&, const std::string&, Range);
template void Flags::number(const std::string&, int64_t&, const std::string&, Range);
template void Flags::number(const std::string&, double&, const std::string&, Range);
template void Flags::number(const std::string&, std::optional<int>&, const std::string&, Range);
template void Flags::number(const std::string&, std::optional<int64_t>&, const std::string&, Range);
template void Flags::number(const std::string&, std::optional<double>&, const std::string&, Range);

void Flags::text(const std::string& names, std::string& value, const std::string& help) {
  // An unset shell variable must not quietly select the default.
  const auto set = [&value, flag = split_names(names)[0]](const std::string& text) {
    if (text.empty()) fail<InputError>("{} was given an empty value", flag);
    value = text;
  };
  parser_->add(names, help, set, [&value] { return as_json(value); })->type_name("TEXT")->default_str(value);
}

void Flags::text(const std::string& names, std::optional<std::string>& value, const std::string& help) {
  const auto set = [&value](const std::string& text) { value = text; };
  parser_->add(names, help, set, [&value] { return as_json(value); })->type_name("TEXT");
}

void Flags::choice(const std::string& names, std::string& value, const std::vector<std::string>& choices,
                   const std::string& help) {
  const std::string listed = CLI::detail::join(choices, "|");
  const auto set = [&value, choices, listed, flag = split_names(names)[0]](const std::string& text) {
    if (std::ranges::count(choices, text) == 0) fail<InputError>("{} takes {}, not '{}'", flag, listed, text);
    value = text;
  };
  parser_->add(names, help, set, [&value] { return as_json(value); })->type_name(listed)->default_str(value);
}

void Flags::toggle(const std::string& names, bool& value, const std::string& help, bool when_given) {
  const auto set = [&value, when_given](const std::string&) { value = when_given; };
  const auto json = [&value, when_given] { return value == when_given ? "true" : "false"; };
  parser_->add(names, help, set, json)->expected(0)->disable_flag_override();
}

void Flags::alias(const std::string& name, const std::string& other) {
  CLI::Option* option = parser_->entries.at(parser_->canonical(name)).option;
  option->description(fmt::format("{} (also {})", option->get_description(), with_dashes(other)));
  parser_->aliases[with_dashes(other)] = parser_->canonical(name);
}

bool Flags::parse(int argc, const char* const* argv) {
  std::vector<std::string> words = parser_->canonical_words(argc, argv);
  std::ranges::reverse(words);  // CLI11 reads from the back
  if (argc > 0) parser_->app.name(std::string(argv[0]).substr(std::string(argv[0]).rfind('/') + 1));
  try {
    parser_->app.parse(words);
  } catch (const CLI::Success& request) {
    parser_->app.exit(request);
    return false;
  } catch (const CLI::ParseError& error) {
    fail<InputError>("{}; --help lists the flags", error.what());
  }
  return true;
}

bool Flags::given(const std::string& name) const {
  const auto entry = parser_->entries.find(parser_->canonical(name));
  return entry != parser_->entries.end() && entry->second.option->count() > 0;
}

std::map<std::string, std::string> Flags::values() const {
  std::map<std::string, std::string> values;
  for (const auto& [name, entry] : parser_->entries) {
    std::string key = name.substr(2);
    std::ranges::replace(key, '-', '_');
    values[key] = entry.json();
  }
  return values;
}

}  // namespace ringlet
