#include <ringlet/data/delimited.hpp>

#include <csv.h>

#include <algorithm>
#include <map>
#include <tuple>

namespace ringlet {
namespace {

constexpr size_t kBytesToJudgeBy = size_t{64} << 10;
constexpr int kRowsToJudgeBy = 50;

// How well a delimiter fits the start of a text.
struct Fit {
  auto merit() const {
    // Commas may be decimal marks, so any other delimiter that is about as common wins.
    const size_t weight = dialect.delimiter == ',' || finds_header ? 1 : 2;
    return std::tuple(finds_header, finds_header ? 0 : equal_rows, weight * cells);
  }

  Dialect dialect;
  bool finds_header = false;
  size_t cells = 0;  // of the header, or else of most rows that have several
  int rows = 0, equal_rows = 0;
};

Fit fit_of(char delimiter, std::string_view text, const std::function<bool(const Cells&)>& is_header) {
  Fit fit{.dialect = {.delimiter = delimiter}};
  const size_t first = text.find(delimiter);
  const std::string_view line = text.substr(0, text.find_first_of("\r\n", first));
  fit.dialect.pads_cells = delimiter != '\t' && line.find(std::string{delimiter, ' '}, first) != line.npos;

  DelimitedReader reader(TextReader("", text), fit.dialect);
  std::map<size_t, int> rows_by_length;
  for (int row = 0; row < kRowsToJudgeBy; ++row) {
    try {
      const Cells* cells = reader.next();
      if (cells == nullptr) break;
      if (row == 0 && is_header && is_header(*cells)) return {fit.dialect, true, cells->size()};
      fit.rows += int{!cells->empty()};
      if (cells->size() < 2) continue;
      std::tie(fit.equal_rows, fit.cells) = std::max(
          std::pair(fit.equal_rows, fit.cells), std::pair(++rows_by_length[cells->size()], cells->size()));
    } catch (const BadQuote&) {
      ++fit.rows;
    }
  }
  return fit;
}

}  // namespace

Dialect guess_dialect(std::string_view text, const std::function<bool(const Cells&)>& is_header) {
  text = text.substr(0, kBytesToJudgeBy);
  Fit best = fit_of(',', text, is_header);
  for (const char delimiter : {'\t', ';', '|'}) {
    if (const Fit fit = fit_of(delimiter, text, is_header); fit.merit() > best.merit()) best = fit;
  }
  if (best.finds_header && best.cells == 1) return {.delimiter = '\0'};
  if (best.finds_header || 2 * best.equal_rows > best.rows) return best.dialect;
  const Fit spaces = fit_of(' ', text, {});
  return spaces.merit() > best.merit() && 2 * spaces.equal_rows >= spaces.rows ? spaces.dialect
                                                                               : best.dialect;
}

BadQuote::BadQuote(const std::string& file, int64_t bad_line)
    : InputError(
          fmt::format("{}, line {}: a cell opens with a quote and does not end with one; write a quote "
                      "inside a quoted cell as \"\"",
                      file, bad_line)),
      line(bad_line) {}

struct DelimitedReader::Parser {
  static constexpr unsigned char kOptions = CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL;

  explicit Parser(const Dialect& chosen) : dialect(chosen) { start(); }
  ~Parser() { csv_free(&csv); }
  Parser(const Parser&) = delete;
  Parser& operator=(const Parser&) = delete;

  void start() {
    csv_free(&csv);
    csv_init(&csv, kOptions);
    csv_set_blk_size(&csv, size_t{64} << 10);
    csv_set_delim(&csv, dialect.delimiter);
    csv_set_quote(&csv, dialect.has_quotes ? '"' : '\0');
    if (!dialect.pads_cells) csv_set_space_func(&csv, [](unsigned char) { return 0; });
  }

  static void on_cell(void* cell, size_t size, void* self) {
    Parser& parser = *static_cast<Parser*>(self);
    if (size == 0 && parser.dialect.delimiter == ' ') return;
    parser.content.append(static_cast<const char*>(cell), size);
    parser.ends.push_back(parser.content.size());
  }

  static void on_row(int /*line_end*/, void* self) { static_cast<Parser*>(self)->has_row = true; }

  size_t parse(std::string_view text) {
    return csv_parse(&csv, text.data(), text.size(), on_cell, on_row, this);
  }

  // False at a bad quote. libcsv's strict mode also stops at two things that have one plain meaning.
  bool take(std::string_view line) {
    for (line.remove_prefix(parse(line)); !line.empty(); line.remove_prefix(parse(line))) {
      if (csv_error(&csv) != CSV_EPARSE) throw std::bad_alloc();
      if (csv.quoted == 0) {  // a quote inside a cell that has none around it
        csv_set_opts(&csv, CSV_REPALL_NL);
        line.remove_prefix(parse(line.substr(0, 1)));
        csv_set_opts(&csv, kOptions);
        continue;
      }
      line.remove_prefix(std::min(line.find_first_not_of(' '), line.size()));  // spaces after a closing quote
      if (!line.empty() && line[0] != dialect.delimiter && line[0] != '\r' && line[0] != '\n') return false;
    }
    return true;
  }

  Dialect dialect;
  csv_parser csv{};
  std::string content;  // the row's cells, end to end
  std::vector<size_t> ends;
  Cells cells;
  bool has_row = false;
};

DelimitedReader::DelimitedReader(TextReader text, const Dialect& dialect)
    : text_(std::move(text)), parser_(std::make_unique<Parser>(dialect)) {}

DelimitedReader::~DelimitedReader() = default;

const Cells* DelimitedReader::next() {
  Parser& parser = *parser_;
  parser.content.clear();
  parser.ends.clear();
  parser.has_row = false;

  std::optional<std::string_view> line = text_.next_line();
  while (line && parser.dialect.has_comments && line->starts_with("# ")) line = text_.next_line();
  if (!line) return nullptr;
  line_ = text_.line();
  const auto require = [&](bool quotes_are_good) {
    if (quotes_are_good) return;
    parser.start();
    throw BadQuote(text_.name(), line_);
  };
  // A quoted cell may go on over further lines.
  for (size_t before = 0; line; line = text_.next_line()) {
    require(before <= kLongestLine && parser.take(*line));
    if (parser.has_row) break;
    before += line->size();
  }
  if (!line) require(csv_fini(&parser.csv, Parser::on_cell, Parser::on_row, &parser) == 0);

  parser.cells.resize(parser.ends.size());
  for (size_t index = 0, start = 0; index < parser.ends.size(); start = parser.ends[index++]) {
    parser.cells[index] = {parser.content.data() + start, parser.ends[index] - start};
  }
  return &parser.cells;
}

}  // namespace ringlet
