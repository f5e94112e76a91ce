// JSON Lines, or one JSON array. A row is an object that has the column, or the text itself.
#include <algorithm>

#include <ringlet/data/text/json_file.hpp>
#include <ringlet/data/text/tables.hpp>
#include <ringlet/data/text/unicode.hpp>

namespace ringlet {
namespace {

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
    const Json& cell = row.is_object() ? cell_of(row) : row;
    if (!cell.is_string() && !cell.is_null() && !(cell.is_number() && row.is_object())) {
      fail<InputError>("{}, {} {}: '{}' is a JSON {}, not text", request_.path, unit, number, request_.name,
                       cell.type_name());
    }
    column_.rows.push_back(cell.is_string() ? cell.get<std::string>() : cell.is_null() ? "" : cell.dump());
  }

  TextColumn finish() {
    if (!found_column_ && !other_names_.empty()) fail_without_column(other_names_, request_);
    return std::move(column_);
  }

 private:
  const Json& cell_of(const Json& object) {
    static const Json kNull;
    std::vector<std::string> names;
    for (const auto& member : object.items()) names.push_back(member.key());
    const std::optional<size_t> place = find_column(names, request_);
    found_column_ |= place.has_value();
    if (!place && names.size() > other_names_.size()) other_names_ = names;
    return place ? object[names[*place]] : kNull;
  }

  const ColumnRequest& request_;
  TextColumn column_;
  bool found_column_ = false;
  std::vector<std::string> other_names_;
};

}  // namespace

std::optional<TextColumn> read_json_column(std::string_view text, const ColumnRequest& request,
                                           bool must_be_json) {
  const std::vector<std::string_view> lines = split_lines(text);
  const auto first = std::ranges::find_if(lines, count_words);
  if (first == lines.end()) return std::nullopt;
  const bool begins_with_object = Json::parse(as_strict_json(*first), nullptr, false).is_object();
  const bool is_array =
      text[text.find_first_not_of(" \t\r\n")] == '[' && (must_be_json || Json::accept(text));
  if (!must_be_json && !begins_with_object && !is_array) return std::nullopt;

  JsonRows rows(request);
  size_t number = 0;
  try {
    if (is_array) {
      for (const Json& row : Json::parse(as_strict_json(text))) rows.add(row, "row", ++number);
    } else {
      for (const std::string_view line : lines) {
        ++number;
        rows.add(count_words(line) > 0 ? Json::parse(as_strict_json(line)) : Json(), "line", number);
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
