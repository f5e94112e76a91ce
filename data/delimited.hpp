// CSV, TSV and their kin, a row at a time.
#pragma once

#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include <ringlet/core/error.hpp>
#include <ringlet/data/encoding.hpp>

namespace ringlet {

using Cells = std::vector<std::string_view>;

struct Dialect {
  char delimiter = ',';       // ' ' stands for any run of spaces, and '\0' for a single column
  bool pads_cells = false;    // "a, b" for "a,b": the blanks around a cell are not part of it
  bool has_quotes = true;     // else a quote is text wherever it stands
  bool has_comments = false;  // lines that begin with "# " are passed over
};

// Chooses among commas, semicolons, tabs and bars by how `text` begins: the delimiter under which the first
// row passes `is_header`, or else the one that gives most rows the same length. Spaces are the last resort.
Dialect guess_dialect(std::string_view text, const std::function<bool(const Cells&)>& is_header = {});

// A cell opens with a quote, and does not end where the quote closes.
class BadQuote : public InputError {
 public:
  BadQuote(const std::string& file, int64_t bad_line);
  int64_t line;
};

//   TextReader text(path);
//   const Dialect dialect = guess_dialect(text.peek());
//   DelimitedReader table(std::move(text), dialect);
//   while (const Cells* cells = table.next()) ...
class DelimitedReader {
 public:
  DelimitedReader(TextReader text, const Dialect& dialect);
  ~DelimitedReader();

  // The next row's cells, without their quotes and valid until the next call; null at the end. A blank line
  // has no cells.
  const Cells* next();
  // The line on which that row began, from 1.
  int64_t line() const { return line_; }

 private:
  struct Parser;

  TextReader text_;
  std::unique_ptr<Parser> parser_;
  int64_t line_ = 0;
};

}  // namespace ringlet
