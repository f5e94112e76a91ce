// The cells of tables of pixels and of labels, and what their columns' names mean.
#pragma once

#include <optional>
#include <string>

#include <ringlet/data/delimited.hpp>
#include <ringlet/data/readers/split_names.hpp>

namespace ringlet {

// Without the blanks and quotes around it.
std::string_view bare(std::string_view cell);

// A finite number, perhaps with a decimal comma.
std::optional<double> number_in(std::string_view cell);

// The items of a cell such as "0 12 255" or "[[0, 12], [255, 3]]".
void split_list(std::string_view cell, Cells& items);
// Whether it lists four numbers or more.
bool lists_pixels(std::string_view cell);

// Whether a spreadsheet or pandas wrote it for a missing value.
bool marks_a_gap(std::string_view cell);

// As `describe_content`, but colour codes in a cell leave a table "text".
std::string describe_table(std::string_view start);

enum class ColumnRole { other, label, index, split };
ColumnRole role_of_column(std::string_view name);

// What a cell of a split column says, such as FER2013's "PublicTest". Throws an InputError that begins with
// `place`.
Split split_in_cell(std::string_view cell, const std::string& place);

// The rows of a table that are neither blank nor comments, without the empty cells at their ends.
class Rows {
 public:
  explicit Rows(const std::string& path);

  // Valid until the next call, and null at the end.
  const Cells* next();
  int64_t line() const { return table_.line(); }
  // As in "train.csv, line 7".
  std::string place() const;

 private:
  std::string path_;
  DelimitedReader table_;
  Cells cells_;
};

}  // namespace ringlet
