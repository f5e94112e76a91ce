// CSV and TSV, as programs and spreadsheets write them.
#include <algorithm>

#include <ringlet/core/error.hpp>
#include <ringlet/data/readers/lines.hpp>
#include <ringlet/data/text/tables.hpp>
#include <ringlet/data/text/unicode.hpp>

namespace ringlet {
namespace {

using Cells = std::vector<std::string>;

constexpr int kRowsAboveHeader = 10;  // for a title, or Excel's "sep=;"

struct Dialect {
  char delimiter = ',';
  bool has_quotes = true;
  bool pads_cells = false;  // "a, b" for "a,b"
};

// A cell opens with a quote, and does not end where the quote closes.
struct BadQuote {
  size_t offset;
};

class RowReader {
 public:
  RowReader(std::string_view text, size_t start, const Dialect& dialect)
      : text_(text), offset_(start), dialect_(dialect) {}

  bool done() const { return offset_ >= text_.size(); }
  size_t offset() const { return offset_; }

  Cells next() {
    Cells cells = {cell()};
    while (take(dialect_.delimiter)) {
      if (dialect_.pads_cells) offset_ = std::min(text_.find_first_not_of(' ', offset_), text_.size());
      cells.push_back(cell());
    }
    take('\r');
    take('\n');
    return cells;
  }

 private:
  bool take(char wanted) {
    const bool found = !done() && text_[offset_] == wanted;
    offset_ += int{found};
    return found;
  }

  std::string_view take_until(std::string_view stops) {
    const std::string_view taken = text_.substr(offset_, text_.find_first_of(stops, offset_) - offset_);
    offset_ += taken.size();
    return taken;
  }

  std::string cell() {
    const char stops[] = {'\r', '\n', dialect_.delimiter, '\0'};
    const size_t start = offset_;
    if (!dialect_.has_quotes || !take('"')) return std::string(take_until(stops));

    std::string content;
    for (;; content += '"') {
      content += take_until("\"");
      if (!take('"')) throw BadQuote{start};
      if (!take('"')) break;
    }
    if (take_until(stops).find_first_not_of(' ') != std::string_view::npos) throw BadQuote{start};
    return content;
  }

  std::string_view text_;
  size_t offset_;
  Dialect dialect_;
};

struct Header {
  Cells names;
  std::optional<size_t> column;
  Dialect dialect;
  size_t end = 0;
  int rows_above = 0;  // that are not blank
};

bool is_blank(const std::string& cell) { return count_words(cell) == 0; }

// The row at `start`, split by the delimiter that finds the column, or else by the one that gives most cells.
Header row_as_header(std::string_view text, size_t start, const ColumnRequest& request) {
  const std::string_view line = text.substr(start, text.find_first_of("\r\n", start) - start);
  const auto merit = [](const Header& of) { return std::pair(of.column.has_value(), of.names.size()); };
  Header best;
  for (const char delimiter : {',', '\t', ';', '|'}) {
    const bool pads_cells = delimiter != '\t' && line.find(std::string{delimiter, ' '}) != line.npos;
    const Dialect dialect{.delimiter = delimiter, .pads_cells = pads_cells};
    RowReader reader(text, start, dialect);
    try {
      Header header{reader.next(), {}, dialect, reader.offset()};
      header.column = find_column(header.names, request);
      if (merit(header) > merit(best)) best = std::move(header);
    } catch (const BadQuote&) {
      continue;  // not with this delimiter
    }
  }
  return best;
}

// The first row that names the column. Failing that, the first that is not blank, for the error to list.
Header find_header(std::string_view text, const ColumnRequest& request, int most_rows_above) {
  Header first;
  int rows_above = 0;
  for (size_t start = 0; start < text.size() && rows_above <= most_rows_above;) {
    Header row = row_as_header(text, start, request);
    row.rows_above = rows_above;
    if (row.column) return row;
    const bool unreadable = row.names.empty(), has_text = !std::ranges::all_of(row.names, is_blank);
    rows_above += int{unreadable || has_text};
    if (first.names.empty() && has_text) first = std::move(row);
    start = std::min(text.find_first_of("\r\n", start), text.size()) + 1;
  }
  return first;
}

TextColumn read_rows(std::string_view text, const Header& header, const std::string& path) {
  TextColumn column;
  int64_t repeated_headers = 0, short_rows = 0;
  for (RowReader reader(text, header.end, header.dialect); !reader.done();) {
    const size_t start = reader.offset();
    Cells cells = reader.next();
    if (cells.size() > header.names.size() &&
        !std::all_of(cells.begin() + std::ssize(header.names), cells.end(), is_blank)) {
      fail<InputError>(
          "{}, line {}: {} cells under a header of {}; put quotes around a cell that contains '{}'", path,
          line_at(text, start), cells.size(), header.names.size(), header.dialect.delimiter);
    }
    short_rows += int{cells.size() < header.names.size() && !std::ranges::all_of(cells, is_blank)};
    cells.resize(header.names.size());
    if (cells.size() > 1 && cells == header.names) {
      ++repeated_headers;  // where files were joined
    } else {
      column.rows.push_back(std::move(cells[*header.column]));
    }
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
std::string without_converted_line_ends(std::string_view text) {
  std::string converted;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '\n') return std::string(text);
    converted += text[at] == '\r' ? '\n' : text[at];
    at += int{text.substr(at, 2) == "\r\n"};
  }
  return converted;
}

}  // namespace

std::optional<TextColumn> read_delimited_column(std::string_view file_text, const ColumnRequest& request,
                                                bool must_be_table) {
  const std::string text = without_converted_line_ends(file_text);
  Header header = find_header(text, request, must_be_table ? kRowsAboveHeader : 0);
  // In a file that may be plain lines, a comma with a space after it is prose.
  if (!must_be_table && (!header.column || header.dialect.pads_cells)) return std::nullopt;
  if (!header.column) fail_without_column(header.names, request);
  // With one column there is nothing to separate, so a comma is text.
  if (header.names.size() == 1) header.dialect.delimiter = '\0';

  try {
    return read_rows(text, header, request.path);
  } catch (const BadQuote& quote) {
    const int64_t line = line_at(text, quote.offset);
    if (header.dialect.delimiter != '\t' && header.names.size() > 1) {
      fail<InputError>(
          "{}, line {}: a cell opens with a quote and does not end with one; write a quote inside "
          "a quoted cell as \"\"",
          request.path, line);
    }
    // Many such files know no quoting at all.
    header.dialect.has_quotes = false;
    TextColumn column = read_rows(text, header, request.path);
    column.notices.push_back(
        fmt::format("quotes are read as text, since those on line {} enclose no cell", line));
    return column;
  }
}

}  // namespace ringlet
