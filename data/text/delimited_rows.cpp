// A column of a CSV or TSV file, as programs and spreadsheets write them.
#include <algorithm>

#include <ringlet/data/delimited.hpp>
#include <ringlet/data/text/tables.hpp>
#include <ringlet/data/text/unicode.hpp>

namespace ringlet {
namespace {

constexpr int kRowsAboveHeader = 10;  // for a title, or Excel's "sep=;"

struct Header {
  std::vector<std::string> names;
  Dialect dialect;
  std::string_view table;  // the text from the header on
  int64_t line = 1;
  int rows_above = 0;  // that are not blank
};

// The row that `table` begins with. It has no names if it cannot be read.
Header first_row_of(std::string_view table, int64_t line, const ColumnRequest& request) {
  const auto names_column = [&](const Cells& cells) {
    return find_column({cells.begin(), cells.end()}, request).has_value();
  };
  Header header{.dialect = guess_dialect(table, names_column), .table = table, .line = line};
  if (header.dialect.delimiter == ' ') header.dialect = {.delimiter = '\0'};  // prose
  try {
    DelimitedReader reader(TextReader(request.path, table.substr(0, size_t{1} << 20)), header.dialect);
    if (const Cells* cells = reader.next()) header.names = {cells->begin(), cells->end()};
  } catch (const BadQuote&) {
    header.names.clear();
  }
  return header;
}

// The first row that names the column. Failing that, the first that is not blank, for the error to list.
Header find_header(std::string_view text, const ColumnRequest& request, int most_rows_above) {
  Header first;
  int64_t line = 1;
  for (int rows_above = 0; !text.empty() && rows_above <= most_rows_above; ++line) {
    const std::string_view rest = text;
    if (is_blank(take_line(text))) continue;
    Header row = first_row_of(rest, line, request);
    row.rows_above = rows_above;
    if (find_column(row.names, request)) return row;
    if (!row.names.empty() && std::ranges::all_of(row.names, is_blank)) continue;
    ++rows_above;
    if (first.names.empty()) first = std::move(row);
  }
  return first;
}

TextColumn read_rows(const Header& header, const ColumnRequest& request) {
  TextColumn column;
  check_columns(header.names, request, column);
  const size_t place = find_column(header.names, request).value(), width = header.names.size();
  const std::optional<size_t> completion = find_completion(header.names, request);

  int64_t repeated_headers = 0, short_rows = 0;
  DelimitedReader reader(TextReader(request.path, header.table, header.line), header.dialect);
  reader.next();
  while (const Cells* row = reader.next()) {
    const Cells& cells = *row;
    if (cells.size() > width &&
        !std::all_of(cells.begin() + std::ssize(header.names), cells.end(), is_blank)) {
      fail<InputError>(
          "{}, line {}: {} cells under a header of {}; put quotes around a cell that contains '{}'",
          request.path, reader.line(), cells.size(), width, header.dialect.delimiter);
    }
    short_rows += int{cells.size() < width && !std::ranges::all_of(cells, is_blank)};
    if (width > 1 && cells.size() >= width &&
        std::equal(header.names.begin(), header.names.end(), cells.begin())) {
      ++repeated_headers;  // where files were joined
      continue;
    }
    const auto cell = [&](size_t index) { return index < cells.size() ? cells[index] : std::string_view(); };
    column.rows.emplace_back(cell(place));
    if (completion) column.completions.emplace_back(cell(*completion));
  }

  const auto note = [&](const char* what, int64_t count) {
    if (count > 0) column.notices.push_back(fmt::format("{}: {}", what, count));
  };
  note("lines skipped above the header", header.rows_above);
  note("repeated headers skipped", repeated_headers);
  note("rows with fewer cells than the header", short_rows);
  return column;
}

// An editor that converts a file's line ends converts those inside its cells too. Any LF on its own shows
// that none has been at work.
std::optional<std::string> with_line_ends_restored(std::string_view text) {
  std::string restored;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '\n') return std::nullopt;
    restored += text[at] == '\r' ? '\n' : text[at];
    at += int{text.substr(at, 2) == "\r\n"};
  }
  return restored;
}

}  // namespace

std::optional<TextColumn> read_delimited_column(std::string_view text, const ColumnRequest& request,
                                                bool must_be_table) {
  const std::optional<std::string> restored = with_line_ends_restored(text);
  Header header = find_header(restored ? std::string_view(*restored) : text, request,
                              must_be_table ? kRowsAboveHeader : 0);
  // In a file that may be plain lines, a comma with a space after it is prose.
  if (!must_be_table && (!find_column(header.names, request) || header.dialect.pads_cells))
    return std::nullopt;

  try {
    return read_rows(header, request);
  } catch (const BadQuote& quote) {
    if (header.dialect.delimiter != '\t' && header.names.size() > 1) throw;
    // Many such files know no quoting at all.
    header.dialect.has_quotes = false;
    TextColumn column = read_rows(header, request);
    column.notices.push_back(
        fmt::format("quotes are read as text, since those on line {} enclose no cell", quote.line));
    return column;
  }
}

}  // namespace ringlet
