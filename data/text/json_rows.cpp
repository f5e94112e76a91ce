// JSON Lines, or one JSON array. A row is an object that has the column, or the text itself.
#include <algorithm>
#include <tuple>

#include <ringlet/core/memory_limit.hpp>
#include <ringlet/data/encoding.hpp>
#include <ringlet/data/text/json_file.hpp>
#include <ringlet/data/text/tables.hpp>
#include <ringlet/data/text/unicode.hpp>

namespace ringlet {
namespace {

constexpr int kMemoryPerNode = 100;

// Python writes NaN for a missing value, and Infinity, though JSON has neither. Here they become null.
std::string as_strict_json(std::string_view text) {
  constexpr std::string_view kNumbers[] = {"NaN", "Infinity", "-Infinity"};
  std::string strict;
  for (bool in_string = false; !text.empty();) {
    const auto begins_here = [&](std::string_view number) { return !in_string && text.starts_with(number); };
    const auto* number = std::ranges::find_if(kNumbers, begins_here);
    const bool is_number = number != std::end(kNumbers);
    const std::string_view taken = is_number ? *number : text.substr(0, text[0] == '\\' ? 2 : 1);
    strict += is_number ? "null" : taken;
    in_string ^= text[0] == '"';
    text.remove_prefix(taken.size());
  }
  return strict;
}

class JsonRows {
 public:
  explicit JsonRows(const ColumnRequest& request) : request_(request) {}

  // `unit` and `number` say where the row is, as in "line 7".
  void add(const Json& row, const char* unit, size_t number) {
    const auto text_of = [&](const Json& cell, const std::string& name) {
      if (!cell.is_string() && !cell.is_null() && !(cell.is_number() && row.is_object())) {
        fail<InputError>("{}, {} {}: '{}' is a JSON {}, not text", request_.path, unit, number, name,
                         cell.type_name());
      }
      return cell.is_string() ? cell.get<std::string>() : cell.is_null() ? "" : cell.dump();
    };
    if (!row.is_object()) return column_.rows.push_back(text_of(row, request_.column()));

    std::vector<std::string> names;
    for (const auto& member : row.items()) names.push_back(member.key());
    if (names != names_) find_places(std::move(names));
    const auto cell = [&](size_t place) { return text_of(row[names_[place]], names_[place]); };
    column_.rows.push_back(text_ ? cell(*text_) : "");
    if (!completion_) return;
    column_.completions.resize(column_.rows.size());
    column_.completions.back() = cell(*completion_);
  }

  TextColumn finish() {
    if (!header_.empty() || !request_.completion.value_or("").empty())
      check_columns(header_, request_, column_);
    if (!column_.completions.empty()) column_.completions.resize(column_.rows.size());
    return std::move(column_);
  }

 private:
  void find_places(std::vector<std::string> names) {
    names_ = std::move(names);
    text_ = find_column(names_, request_);
    completion_ = find_completion(names_, request_);
    const std::tuple merit(text_.has_value(), completion_.has_value(), names_.size());
    if (merit <= header_merit_) return;
    header_ = names_;
    header_merit_ = merit;
  }

  const ColumnRequest& request_;
  TextColumn column_;
  std::vector<std::string> names_;  // of the last row, and the places among them
  std::optional<size_t> text_, completion_;
  // Rows may lack members, so the fullest one stands for the header.
  std::vector<std::string> header_;
  std::tuple<bool, bool, size_t> header_merit_;
};

}  // namespace

std::optional<TextColumn> read_json_column(std::string_view text, const ColumnRequest& request,
                                           bool must_be_json) {
  const std::vector<std::string_view> lines = split_lines(text);
  const auto first = std::ranges::find_if_not(lines, is_blank);
  if (first == lines.end()) return std::nullopt;
  const auto parse = [&](std::string_view value, bool throws = true) {
    // Each value of a parsed document takes a node, however short its text.
    const auto nodes = std::ranges::count_if(value, [](char c) { return c == ',' || c == '[' || c == '{'; });
    require_memory(kMemoryPerNode * static_cast<double>(nodes), request.path);
    return Json::parse(as_strict_json(value), nullptr, throws);
  };
  const char opening = text[text.find_first_not_of(" \t\r\n")];
  const bool begins_with_object = opening == '{' && parse(*first, false).is_object();
  const bool is_array = opening == '[' && request.first_line == 1 && (must_be_json || Json::accept(text));
  if (!must_be_json && !begins_with_object && !is_array) return std::nullopt;

  JsonRows rows(request);
  size_t number = request.first_line - 1;
  try {
    if (is_array) {
      for (const Json& row : parse(text)) rows.add(row, "row", ++number);
    } else {
      for (const std::string_view line : lines) {
        ++number;
        rows.add(is_blank(line) ? Json() : parse(line), "line", number);
      }
    }
  } catch (const Json::exception& error) {
    const std::string cause = repair_utf8(cause_of(error));
    if (is_array) fail<InputError>("{}: {}", request.path, cause);
    // The parser saw one line alone, so the place in front of its message would mislead.
    const size_t place_end = cause.find(": ");
    fail<InputError>("{}, line {} is not one JSON value: {}", request.path, number,
                     place_end == cause.npos ? cause : cause.substr(place_end + 2));
  }
  return rows.finish();
}

}  // namespace ringlet
