// A table with one square grey image in each row, as Kaggle's MNIST has.
#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <map>
#include <numeric>

#include <ringlet/core/error.hpp>
#include <ringlet/core/file.hpp>
#include <ringlet/data/readers/lines.hpp>
#include <ringlet/data/readers/table.hpp>

namespace ringlet {
namespace {

using Cells = std::vector<std::string_view>;

constexpr size_t kFewestPixels = 4;

// ---- Cells

char find_delimiter(std::string_view text) {
  const std::string_view start = text.substr(0, size_t{1} << 16);
  const auto count = [&](char mark) { return std::ranges::count(start, mark); };
  // Commas may be decimal marks, so any other delimiter that is about as common wins.
  for (const char mark : {';', '\t', '|'}) {
    if (count(mark) > 0 && 2 * count(mark) >= count(',')) return mark;
  }
  return count(',') > 0 ? ',' : ' ';
}

// Empty cells at the end are dropped, so a blank row has none.
void split(std::string_view line, char delimiter, Cells& cells) {
  cells.clear();
  const char* start = line.data();
  bool quoted = false;
  const auto finish = [&](const char* end) {
    if (delimiter != ' ' || end != start) cells.emplace_back(start, end);
    start = end + 1;
  };
  for (const char& letter : line) {
    if (letter == '"') quoted = !quoted;
    if (letter == delimiter && !quoted) finish(&letter);
  }
  finish(line.data() + line.size());
  while (!cells.empty() && trimmed(cells.back()).empty()) cells.pop_back();
}

std::optional<double> parse_number(std::string_view cell) {
  int whole = 0;  // nearly every cell is one, and needs no copy
  if (const auto [end, error] = std::from_chars(cell.begin(), cell.end(), whole);
      error == std::errc() && end == cell.end()) {
    return whole;
  }
  std::string text(trimmed(cell));
  if (text.starts_with('+')) text.erase(0, 1);
  std::ranges::replace(text, ',', '.');
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || !std::isfinite(value)) return std::nullopt;
  return value;
}

// ---- Columns

bool is_square(size_t count) {
  const auto side = static_cast<size_t>(std::sqrt(count));
  return side * side == count && count >= kFewestPixels;
}

// Names, or the numbers 0, 1, 2, ... that pandas gives to unnamed columns.
bool is_header(const Cells& cells) {
  size_t words = 0, counting_on = 0;
  std::optional<double> before;
  for (const std::string_view cell : cells) {
    const std::optional<double> value = parse_number(cell);
    if (!value && !trimmed(cell).empty()) ++words;
    if (value && before && *value == *before + 1) ++counting_on;
    before = value;
  }
  if (2 * words > cells.size()) return true;
  // In a header these are the start of the count, and perhaps the empty name of an index column.
  const size_t others = cells.size() - words - counting_on;
  if (words > 0) return others <= 2;
  // Pixels can count up too, so the count must be long and from 0, or else pass the brightest pixel.
  return (others == 1 && cells.size() > 16 && parse_number(cells[0]) == 0) || (others == 2 && before > 255);
}

// The numbers in a name such as "pixel12" or "3x27".
std::vector<double> numbers_in(std::string_view name) {
  std::vector<double> numbers;
  bool inside = false;
  for (const char letter : name) {
    const bool digit = std::isdigit(static_cast<unsigned char>(letter)) != 0;
    if (digit && !inside) numbers.push_back(0);
    if (digit) numbers.back() = 10 * numbers.back() + (letter - '0');
    inside = digit;
  }
  return numbers;
}

struct Columns {
  size_t count = 0;
  std::vector<size_t> pixels;
  std::optional<size_t> label;
};

Columns columns_from_header(const Cells& header) {
  Columns columns{.count = header.size()};
  std::vector<size_t> others;
  for (size_t column = 0; column < header.size(); ++column) {
    const std::string name =
        lower_case(trimmed(header[column].substr(header[column].starts_with('#') ? 1 : 0)));
    const auto is_one_of = [&](std::initializer_list<std::string_view> names) {
      return std::ranges::count(names, name) > 0;
    };
    if (is_one_of({"label", "labels", "class", "target", "digit", "category", "y"})) {
      columns.label = columns.label.value_or(column);
    } else if (!is_one_of({"", "id", "imageid", "image_id", "index", "row"}) &&
               !name.starts_with("unnamed")) {
      (numbers_in(name).empty() ? others : columns.pixels).push_back(column);
    }
  }
  if (columns.pixels.empty()) columns.pixels.swap(others);
  if (!columns.label && others.size() == 1) columns.label = others.front();
  std::ranges::stable_sort(columns.pixels, {}, [&](size_t column) { return numbers_in(header[column]); });
  return columns;
}

// Of two columns without a name, whether the last is the label and the first a corner pixel. A corner is
// nearly always the same, or else has far more values than there are classes.
bool label_is_last(Lines lines, char delimiter, size_t first, size_t last) {
  constexpr int kRowsToJudgeBy = 2000;
  std::map<std::string_view, int> first_values, last_values;
  int rows = 0;
  Cells cells;
  for (auto line = lines.next(); line && rows < kRowsToJudgeBy; line = lines.next()) {
    split(*line, delimiter, cells);
    if (cells.size() <= std::max(first, last)) continue;
    ++rows;
    ++first_values[trimmed(cells[first])];
    ++last_values[trimmed(cells[last])];
  }
  const auto varies = [rows](const auto& values) {
    return std::ranges::all_of(values, [rows](const auto& value) { return 10 * value.second <= 9 * rows; });
  };
  return varies(last_values) && (!varies(first_values) || first_values.size() > 2 * last_values.size());
}

// ---- Rows

class PixelCsv {
 public:
  explicit PixelCsv(const Path& path) : table_{.path = path}, lines_(path) {
    delimiter_ = find_delimiter(lines_.rest());
    find_first_row();
    if (!columns_.label && is_square(columns_.pixels.size() - 1)) choose_label();
    if (!is_square(columns_.pixels.size())) {
      fail<InputError>("{}, line {}: {} pixels in a row do not make a square image", path.string(),
                       lines_.number() + 1, columns_.pixels.size());
    }
  }

  Table read() && {
    const Lines first_row = lines_;
    if (!read_rows(1)) {
      lines_ = first_row;
      read_rows(255);
      table_.corrections.emplace_back("Pixels from 0 to 1 are scaled to bytes, 0 to 255.");
    }
    if (table_.images->count == 0) fail<InputError>("{} has a header but no rows", table_.path.string());
    turn_emnist_upright(table_);
    return std::move(table_);
  }

 private:
  // Passes over titles, comments and the header.
  void find_first_row() {
    const std::string_view content = lines_.rest();
    const std::string kind = describe_content(content);
    if (kind != "text") fail_as_no_table(content, kind);
    for (Lines ahead = lines_; const auto line = ahead.next(); lines_ = ahead) {
      split(*line, delimiter_, cells_);
      const bool all_numbers = !cells_.empty() && std::ranges::all_of(cells_, [](std::string_view cell) {
        return parse_number(cell).has_value();
      });
      if (cells_.size() < kFewestPixels && !all_numbers) continue;
      if (is_header(cells_)) {
        if (Columns named = columns_from_header(cells_); named.pixels.size() >= kFewestPixels) {
          columns_ = named;
        }
        continue;
      }
      if (columns_.count == 0) {
        columns_ = {cells_.size(), std::vector<size_t>(cells_.size())};
        std::iota(columns_.pixels.begin(), columns_.pixels.end(), 0);
      }
      return;
    }
    if (columns_.count == 0) fail_as_no_table(content, "text without rows of pixels");
  }

  [[noreturn]] void fail_as_no_table(std::string_view content, std::string kind) const {
    const auto has = [&](size_t offset, std::string_view mark) {
      return content.size() > offset && content.substr(offset).starts_with(mark);
    };
    if (has(257, "ustar")) kind = "a tar archive";
    if (kind.ends_with("archive")) kind += "; unpack it first";
    if (has(0, {"\0\0\x08", 3})) kind = "an IDX file, which needs a name such as train-images-idx3-ubyte";
    fail<InputError>("{} is not a data set or a pixel CSV: it is {}", table_.path.string(), kind);
  }

  void choose_label() {
    std::vector<size_t>& pixels = columns_.pixels;
    const bool last = label_is_last(lines_, delimiter_, pixels.front(), pixels.back());
    columns_.label = last ? pixels.back() : pixels.front();
    std::erase(pixels, *columns_.label);
    if (last) {
      table_.corrections.emplace_back(
          "The last column is taken for the label: the first looks like a pixel.");
    }
  }

  [[noreturn]] void fail_at(size_t column, std::string_view wanted) const {
    fail<InputError>("{}, line {}, column {}: '{}' is not {}", table_.path.string(), lines_.number(),
                     column + 1, trimmed(cells_[column]).substr(0, 40), wanted);
  }

  // With a scale of 1, returns false on finding that the pixels are fractions of 1.
  bool read_rows(double scale) {
    const auto side = static_cast<int>(std::sqrt(columns_.pixels.size()));
    // A row takes at least two letters for each pixel. Room that stays unused costs no memory.
    const size_t most_rows = lines_.rest().size() / (2 * columns_.pixels.size() - 1) + 1;
    table_.images = std::make_shared<PackedImages>(ImageSize{1, side, side}, most_rows);
    table_.images->count = 0;
    table_.labels.clear();
    double brightest = 0;
    while (const auto line = lines_.next()) {
      if (line->starts_with("# ")) continue;  // a comment, unlike a spreadsheet's #N/A
      split(*line, delimiter_, cells_);
      if (cells_.empty()) continue;
      check_cell_count();
      if (columns_.label) read_label();
      uint8_t* pixels = table_.images->at(table_.images->count++);
      for (const size_t column : columns_.pixels) {
        const double value = parse_number(cells_[column]).value_or(-1);
        if (value < 0 || value * scale > 255) fail_at(column, scale == 1 ? kPixel : "a pixel from 0 to 1");
        *pixels = static_cast<uint8_t>(std::lrint(value * scale));
        const bool rounded = *pixels++ != value;
        if (rounded && scale == 1) {
          if (value < 1 && brightest <= 1) return false;
          fail_at(column, kPixel);
        }
        brightest = std::max(brightest, value);
      }
    }
    return scale != 1 || brightest != 1;  // black and white alone are fractions too
  }

  // Columns after the last one in use, such as remarks, may be left empty.
  void check_cell_count() {
    if (cells_.size() == columns_.count) return;
    const size_t last_used = std::max(std::ranges::max(columns_.pixels), columns_.label.value_or(0));
    if (cells_.size() > last_used && cells_.size() < columns_.count) return;
    fail<InputError>("{}, line {}: expected {} values but found {}", table_.path.string(), lines_.number(),
                     columns_.count, cells_.size());
  }

  void read_label() {
    const std::optional<double> label = parse_number(cells_[*columns_.label]);
    if (!label || *label != std::floor(*label) || std::abs(*label) > 1e15) {
      fail_at(*columns_.label, "a label: a whole number");
    }
    table_.labels.push_back(static_cast<int64_t>(*label));
  }

  static constexpr std::string_view kPixel = "a pixel: a whole number from 0 to 255";

  Table table_;
  Lines lines_;
  char delimiter_;
  Columns columns_;
  Cells cells_;
};

}  // namespace

Table read_pixel_csv(const Path& path) { return PixelCsv(path).read(); }

}  // namespace ringlet
