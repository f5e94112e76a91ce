// Reads a column of text, and the completions beside it, from Parquet, CSV, TSV, JSON Lines or plain text.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ringlet {

struct ColumnRequest {
  std::string path;
  std::optional<std::string> name;        // by default `prompt`, and then a file of plain lines will do too
  std::optional<std::string> completion;  // by default `completion` or `response`, beside `prompt`; "": none
  std::string end_mark;                   // plain text that has it is cut there, and not at its lines
  bool is_running = false;  // for running text, where all is scored, and `text` will do for `prompt`
  int64_t first_line = 1;   // of a part of JSON Lines

  std::string column() const { return name.value_or("prompt"); }
};

struct TextColumn {
  std::vector<std::string> rows;         // valid UTF-8; a null is an empty row
  std::vector<std::string> completions;  // one for each row, or none
  std::vector<std::string> notices;      // what the user should know about how the file was read
};

// The content decides the format where it can, and otherwise the file's extension.
TextColumn read_text_column(const ColumnRequest& request);

// What a file is, judged by its name and its start alone, for readers that never hold all of it.
enum class TextFormat { parquet, json_lines, other_table, plain };
TextFormat format_of(const ColumnRequest& request);

// ---- One function for each format
TextColumn read_parquet_column(const ColumnRequest& request);
// Empty if `text` is blank, or need not be JSON and does not begin as JSON Lines or an array.
std::optional<TextColumn> read_json_column(std::string_view text, const ColumnRequest& request,
                                           bool must_be_json);
// Empty if `text` need not be a table and has no header that names the column.
std::optional<TextColumn> read_delimited_column(std::string_view text, const ColumnRequest& request,
                                                bool must_be_table);

// ---- What they share
// The memory that a byte of text and a row may take on their way to tokens.
inline constexpr int kMemoryPerByte = 6, kMemoryPerRow = 160;

// A column's place. Letter case counts only if a name is spelled exactly so. They throw if several fit.
std::optional<size_t> find_column(const std::vector<std::string>& names, const ColumnRequest& request);
std::optional<size_t> find_completion(const std::vector<std::string>& names, const ColumnRequest& request);
// Throws unless `names` has the columns that were asked for, and notes those that look like unused answers.
void check_columns(const std::vector<std::string>& names, const ColumnRequest& request, TextColumn& column);

}  // namespace ringlet
