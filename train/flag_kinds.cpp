// How each kind of flag reads its words, and shows its value as JSON.
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <sstream>

#include <ringlet/core/error.hpp>
#include <ringlet/core/printable.hpp>
#include <ringlet/io/json_text.hpp>
#include <ringlet/train/flag_table.hpp>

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

// An unset shell variable must not quietly select the default.
void require_text(const std::string& flag, const std::string& word) {
  if (word.empty()) fail<InputError>("{} was given an empty value", flag);
}

std::string as_json(const std::string& text) { return json_string(without_password(text)); }
std::string as_json(int number) { return std::to_string(number); }
std::string as_json(int64_t number) { return std::to_string(number); }
std::string as_json(double number) { return json_number(number); }
template <class T>
std::string as_json(const std::optional<T>& value) {
  return value ? as_json(*value) : "null";
}
template <class T>
std::string as_json(const std::vector<T>& values) {
  std::string text;
  for (const T& value : values) text += (text.empty() ? "" : ",") + as_json(value);
  return "[" + text + "]";
}

}  // namespace

template <class T>
Flag& Flags::number(const std::string& names, T& value, const std::string& help, Range range) {
  using Number = typename Plain<T>::Type;
  FlagEntry& entry = table_->add(names, help, std::is_integral_v<Number> ? "N" : "X");
  entry.set_one = [&value, range, flag = entry.names[0]](const std::string& word, bool checked) {
    value = parse_number<Number>(flag, word, checked ? range : Range());
  };
  entry.json = [&value] { return as_json(value); };
  if constexpr (std::is_same_v<T, Number>) {
    if (value >= range.low && value <= range.high) entry.shown_default = as_json(value);
  }
  return entry;
}

template Flag& Flags::number(const std::string&, int&, const std::string&, Range);
template Flag& Flags::number(const std::string&, int64_t&, const std::string&, Range);
template Flag& Flags::number(const std::string&, double&, const std::string&, Range);
template Flag& Flags::number(const std::string&, std::optional<int>&, const std::string&, Range);
template Flag& Flags::number(const std::string&, std::optional<int64_t>&, const std::string&, Range);
template Flag& Flags::number(const std::string&, std::optional<double>&, const std::string&, Range);

Flag& Flags::numbers(const std::string& names, std::vector<double>& values, const std::string& help,
                     Range range) {
  FlagEntry& entry = table_->add(names, help, "X,...");
  entry.set_one = [&values, range, flag = entry.names[0]](const std::string& word, bool checked) {
    values.clear();
    if (word.empty() && !checked) return;
    std::istringstream parts(word + ",");
    for (std::string part; std::getline(parts >> std::ws, part, ',');) {
      values.push_back(parse_number<double>(flag, part, checked ? range : Range()));
    }
  };
  entry.json = [&values] { return as_json(values); };
  entry.shown_default = fmt::format("{}", fmt::join(values, ","));
  entry.joins_array = true;
  return entry;
}

Flag& Flags::text(const std::string& names, std::string& value, const std::string& help) {
  FlagEntry& entry = table_->add(names, help, "TEXT");
  entry.set_one = [&value, flag = entry.names[0]](const std::string& word, bool checked) {
    if (checked) require_text(flag, word);
    value = word;
  };
  entry.json = [&value] { return as_json(value); };
  entry.shown_default = value;
  return entry;
}

Flag& Flags::text(const std::string& names, std::optional<std::string>& value, const std::string& help) {
  FlagEntry& entry = table_->add(names, help, "TEXT");
  entry.set_one = [&value](const std::string& word, bool /*checked*/) { value = word; };
  entry.json = [&value] { return as_json(value); };
  return entry;
}

Flag& Flags::list(const std::string& names, Words& values, const std::string& help) {
  FlagEntry& entry = table_->add(names, help + " (repeatable)", "TEXT");
  entry.set_all = [&values, flag = entry.names[0]](const Words& words, bool checked) {
    values = words;
    if (!checked) std::erase(values, "");
    for (const std::string& word : values) require_text(flag, word);
  };
  entry.json = [&values] { return as_json(values); };
  return entry;
}

Flag& Flags::choice(const std::string& names, std::string& value, const Words& choices,
                    const std::string& help) {
  FlagEntry& entry = table_->add(names, help, fmt::format("{}", fmt::join(choices, "|")));
  entry.set_one = [&value, choices, &entry](const std::string& word, bool checked) {
    // A choice such as FILE.pt2 stands for every path with that ending.
    const auto is_meant = [&](const std::string& choice) {
      return choice.starts_with("FILE.") ? word.ends_with(choice.substr(choice.find('.'))) : word == choice;
    };
    if (checked && std::ranges::none_of(choices, is_meant)) {
      fail<InputError>("{} takes {}, not '{}'", entry.names[0], entry.value_name, word);
    }
    value = word;
  };
  entry.json = [&value] { return as_json(value); };
  entry.shown_default = value;
  return entry;
}

Flag& Flags::toggle(const std::string& names, bool& value, const std::string& help, bool when_given) {
  FlagEntry& entry = table_->add(names, help, "");
  entry.set_one = [&value, when_given, flag = entry.names[0]](const std::string& word, bool /*checked*/) {
    if (word != "true" && word != "false") fail<InputError>("{} is true or false, not '{}'", flag, word);
    value = (word == "true") == when_given;
  };
  entry.json = [&value, when_given] { return value == when_given ? "true" : "false"; };
  return entry;
}

}  // namespace ringlet
