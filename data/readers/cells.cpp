#include <ringlet/data/readers/cells.hpp>

#include <algorithm>
#include <charconv>
#include <cmath>

#include <ringlet/core/file.hpp>
#include <ringlet/core/printable.hpp>

namespace ringlet {
namespace {

Dialect dialect_of(const std::string& path) {
  Dialect dialect = guess_dialect(TextReader(path).peek());
  dialect.pads_cells = dialect.has_comments = true;
  return dialect;
}

}  // namespace

std::string_view bare(std::string_view cell) {
  // Among them are the no-break space and DOS's end-of-file mark.
  constexpr std::string_view kPadding[] = {" ", "\t", "\r", "\xc2\xa0", "\x1a"};
  for (size_t before = 0; before != cell.size();) {
    before = cell.size();
    for (const std::string_view padding : kPadding) {
      if (cell.starts_with(padding)) cell.remove_prefix(padding.size());
      if (cell.ends_with(padding)) cell.remove_suffix(padding.size());
    }
    const bool is_quoted =
        cell.size() >= 2 && cell.front() == cell.back() && (cell[0] == '\'' || cell[0] == '"');
    if (is_quoted) cell = cell.substr(1, cell.size() - 2);
  }
  return cell;
}

std::optional<double> number_in(std::string_view cell) {
  int whole = 0;  // nearly every cell is one, and needs no copy
  if (const auto [end, error] = std::from_chars(cell.begin(), cell.end(), whole);
      error == std::errc() && end == cell.end()) {
    return whole;
  }
  std::string text(bare(cell));
  if (text.starts_with('+')) text.erase(0, 1);
  std::ranges::replace(text, ',', '.');
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || !std::isfinite(value)) return std::nullopt;
  return value;
}

void split_list(std::string_view cell, Cells& items) {
  const auto separates = [](char c) {
    return c <= ' ' || c == ',' || c == ';' || c == '[' || c == ']' || c == '(' || c == ')';
  };
  items.clear();
  for (const char *start = cell.begin(), *end = start;
       (start = std::find_if_not(end, cell.end(), separates)) != cell.end();) {
    end = std::find_if(start, cell.end(), separates);
    items.emplace_back(start, end);
  }
}

bool lists_pixels(std::string_view cell) {
  Cells items;
  split_list(cell, items);
  return items.size() >= 4 &&
         std::all_of(items.begin(), items.begin() + 4, [](auto item) { return number_in(item); });
}

bool marks_a_gap(std::string_view cell) {
  constexpr std::string_view kMarks[] = {"",      "NaN",     "N/A",     "<NA>",  "#N/A",
                                         "#REF!", "#VALUE!", "#DIV/0!", "#NAME?"};
  return std::ranges::count(kMarks, cell) > 0;
}

std::string describe_table(std::string_view start) {
  std::string shown_start(start.substr(0, 512));
  std::ranges::replace_if(shown_start, [](char letter) { return letter == '\x1b' || letter == '\a'; }, ' ');
  return describe_content(shown_start);
}

ColumnRole role_of_column(std::string_view name) {
  const std::string folded = case_folded(bare(name.substr(name.starts_with('#') ? 1 : 0)));
  const auto is_one_of = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::count(names, folded) > 0;
  };
  if (is_one_of({"label", "labels", "class", "target", "digit", "category", "emotion", "y"})) {
    return ColumnRole::label;
  }
  if (is_one_of({"usage", "split", "set", "subset", "data set", "partition"})) return ColumnRole::split;
  const bool is_index =
      is_one_of({"", "id", "imageid", "image_id", "index", "row"}) || folded.starts_with("unnamed");
  return is_index ? ColumnRole::index : ColumnRole::other;
}

Split split_in_cell(std::string_view cell, const std::string& place) {
  if (words_of(cell) == std::vector<std::string>{"public", "test"}) return Split::validation;
  const std::optional<SplitName> named = split_in(cell);
  if (!named) fail<InputError>("{}: the split {} is not train, val or test", place, shown(cell));
  return named->split;
}

Rows::Rows(const std::string& path) : path_(path), table_(TextReader(path), dialect_of(path)) {}

const Cells* Rows::next() {
  while (const Cells* row = table_.next()) {
    auto end = row->end();
    while (end != row->begin() && bare(end[-1]).empty()) --end;
    if (end == row->begin()) continue;
    if (end == row->end()) return row;
    cells_.assign(row->begin(), end);
    return &cells_;
  }
  return nullptr;
}

std::string Rows::place() const { return fmt::format("{}, line {}", path_, line()); }

}  // namespace ringlet
