// Reads one column of text from Parquet, CSV, TSV, JSON Lines or plain lines.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ringlet {

struct ColumnRequest {
  std::string path;
  std::string name = "prompt";
  bool is_required = false;  // the user named it, so a file of plain lines will not do
};

struct TextColumn {
  std::vector<std::string> rows;     // valid UTF-8; a null is an empty row
  std::vector<std::string> notices;  // what the user should know about how the file was read
};

// The content decides the format where it can, and otherwise the file's extension.
TextColumn read_text_column(const ColumnRequest& request);

// ---- One function for each format
TextColumn read_parquet_column(const ColumnRequest& request);
// Empty if `text` is blank, or need not be JSON and does not begin as JSON Lines or an array.
std::optional<TextColumn> read_json_column(std::string_view text, const ColumnRequest& request,
                                           bool must_be_json);
// Empty if `text` need not be a table and has no header that names the column.
std::optional<TextColumn> read_delimited_column(std::string_view text, const ColumnRequest& request,
                                                bool must_be_table);

// ---- What they share
// The column's place. Letter case counts only if a name is spelled exactly so. Throws if several fit.
std::optional<size_t> find_column(const std::vector<std::string>& names, const ColumnRequest& request);
[[noreturn]] void fail_without_column(const std::vector<std::string>& names, const ColumnRequest& request);

}  // namespace ringlet
