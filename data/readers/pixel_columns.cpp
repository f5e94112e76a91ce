#include <ringlet/data/readers/pixel_columns.hpp>

#include <algorithm>
#include <cctype>
#include <map>
#include <numeric>

#include <ringlet/data/readers/arrays.hpp>

namespace ringlet {
namespace {

constexpr size_t kFewestPixels = 4;

// Names, or the numbers 0, 1, 2, ... that pandas gives to unnamed columns.
bool is_header(const Cells& cells) {
  size_t words = 0, counting_on = 0;
  std::optional<double> before;
  for (const std::string_view cell : cells) {
    const std::optional<double> value = number_in(cell);
    if (!value && !bare(cell).empty()) ++words;
    if (value && before && *value == *before + 1) ++counting_on;
    before = value;
  }
  if (2 * words > cells.size()) return true;
  // In a header these are the start of the count, and perhaps the empty name of an index column.
  const size_t others = cells.size() - words - counting_on;
  if (words > 0) return others <= 2;
  // Pixels can count up too, so the count must be long and from 0, or else pass the brightest pixel.
  return (others == 1 && cells.size() > 16 && number_in(cells[0]) == 0) || (others == 2 && before > 255);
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

// 0, 1 or 2 for a name such as "r12" or "pixel_12_blue".
std::optional<int> channel_in(std::string_view name) {
  constexpr std::string_view kColours[] = {"red", "green", "blue"};
  for (const std::string& word : words_of(name)) {
    for (int channel = 0; channel < 3; ++channel) {
      if (word == kColours[channel] || word == kColours[channel].substr(0, 1)) return channel;
    }
  }
  return std::nullopt;
}

// Returns whether their names give the colours.
bool sort_pixels(std::vector<size_t>& pixels, const std::vector<std::string>& header) {
  std::vector<std::vector<double>> numbers;
  numbers.reserve(header.size());
  for (const std::string& name : header) numbers.push_back(numbers_in(name));
  std::ranges::stable_sort(pixels, {}, [&](size_t column) -> const auto& { return numbers[column]; });
  std::vector<size_t> planes[3];
  for (const size_t column : pixels) {
    if (const std::optional<int> channel = channel_in(header[column])) planes[*channel].push_back(column);
  }
  if (std::ranges::any_of(planes, [&](const auto& plane) { return 3 * plane.size() != pixels.size(); })) {
    return false;
  }
  for (size_t i = 0; i < pixels.size(); ++i) pixels[i] = planes[i % 3][i / 3];
  return true;
}

// `list` is the column whose cells list the pixels, if there is one.
void follow_header(const std::vector<std::string>& header, std::optional<size_t> list, const Reading& reading,
                   PixelColumns& columns) {
  columns.count = header.size();
  std::vector<size_t> others;
  for (size_t column = 0; column < header.size(); ++column) {
    const ColumnRole role = role_of_column(header[column]);
    if (list == column) {
      columns.pixels.push_back(column);
    } else if (role == ColumnRole::label) {
      columns.label = columns.label.value_or(column);
    } else if (role == ColumnRole::split && !reading.is_format_1()) {
      columns.split = column;
    } else if (role != ColumnRole::index) {
      (list || numbers_in(header[column]).empty() ? others : columns.pixels).push_back(column);
    }
  }
  if (columns.pixels.empty()) columns.pixels.swap(others);
  if (!columns.label && others.size() == 1) columns.label = others.front();
}

// Of two columns without a name, whether the last is the label and the first a corner pixel. A corner is a
// number, and is nearly always the same or else has far more values than there are classes.
bool label_is_last(const Path& path, const PixelColumns& columns) {
  constexpr int kRowsToJudgeBy = 2000;
  const size_t first = columns.pixels.front(), last = columns.pixels.back();
  std::map<std::string, int> first_values, last_values;
  int count = 0;
  Rows rows(path);
  for (int64_t row = 0; row < columns.rows_above; ++row) rows.next();
  for (const Cells* cells = rows.next(); cells != nullptr && count < kRowsToJudgeBy; cells = rows.next()) {
    if (cells->size() <= std::max(first, last)) continue;
    ++count;
    ++first_values[std::string(bare((*cells)[first]))];
    ++last_values[std::string(bare((*cells)[last]))];
  }
  const auto all_words = [](const auto& values) {
    return std::ranges::none_of(values, [](const auto& value) { return number_in(value.first).has_value(); });
  };
  if (all_words(first_values) != all_words(last_values)) return all_words(last_values);
  const auto varies = [count](const auto& values) {
    return std::ranges::all_of(values, [count](const auto& value) { return 10 * value.second <= 9 * count; });
  };
  return varies(last_values) && (!varies(first_values) || first_values.size() > 2 * last_values.size());
}

void take_unnamed_label(const Path& path, Reading& reading, PixelColumns& columns) {
  std::optional<bool>& is_last = reading.rules().label_is_last;
  if (!is_last) is_last = label_is_last(path, columns);
  columns.label = *is_last ? columns.pixels.back() : columns.pixels.front();
  std::erase(columns.pixels, *columns.label);
  if (*is_last) {
    reading.announce_correction("The last column is taken for the label: the first looks like a pixel.");
  }
}

[[noreturn]] void fail_as_no_table(const Path& path, std::string_view start, std::string kind) {
  const auto has = [&](size_t offset, std::string_view mark) {
    return start.size() > offset && start.substr(offset).starts_with(mark);
  };
  if (has(257, "ustar")) kind = "a tar archive";
  if (kind.ends_with("archive")) kind += "; unpack it first";
  if (has(0, {"\0\0\x08", 3})) kind = "an IDX file, which needs a name such as train-images-idx3-ubyte";
  fail<InputError>("{} is not a data set or a pixel CSV: it is {}", path.string(), kind);
}

}  // namespace

PixelColumns find_pixel_columns(const Path& path, Reading& reading) {
  const std::string start(TextReader(path).peek());
  if (const std::string kind = describe_table(start); kind != "text") fail_as_no_table(path, start, kind);

  PixelColumns columns;
  std::vector<std::string> header, row_above;
  std::optional<size_t> list;
  Rows rows(path);
  const Cells* first = nullptr;
  for (; (first = rows.next()) != nullptr; ++columns.rows_above) {
    const auto listing = std::ranges::find_if(*first, lists_pixels);
    if (listing != first->end()) list = listing - first->begin();
    const bool all_numbers =
        std::ranges::all_of(*first, [](auto cell) { return number_in(cell).has_value(); });
    if (list || ((first->size() >= kFewestPixels || all_numbers) && !is_header(*first))) break;
    row_above.assign(first->begin(), first->end());
    PixelColumns named;
    follow_header(row_above, std::nullopt, reading, named);
    if (named.pixels.size() >= kFewestPixels) header = row_above;
  }
  if (first == nullptr && header.empty()) fail_as_no_table(path, start, "text without rows of pixels");
  if (first == nullptr) fail<InputError>("{} has a header but no rows", path.string());

  Cells listed;
  if (list) {
    split_list((*first)[*list], listed);
    header =
        row_above.size() >= first->size() ? row_above : std::vector<std::string>(first->size(), "column");
  }
  if (header.empty()) {
    columns.pixels.resize(columns.count = first->size());
    std::iota(columns.pixels.begin(), columns.pixels.end(), 0);
  } else {
    follow_header(header, list, reading, columns);
  }
  // A column called "set" may mean something else.
  if (columns.split && (*columns.split >= first->size() || !split_in((*first)[*columns.split]))) {
    columns.split.reset();
  }
  const bool names_colours = !header.empty() && sort_pixels(columns.pixels, header);
  const auto square = [&](int64_t less) {
    return square_of((list ? std::ssize(listed) : std::ssize(columns.pixels)) - less);
  };
  if (!list && !columns.label && !square(0) && square(1)) take_unnamed_label(path, reading, columns);
  if (!square(0)) {
    fail<InputError>("{}: {} pixels in a row do not make a square image, grey or RGB", rows.place(),
                     list ? listed.size() : columns.pixels.size());
  }
  columns.size = *square(0);
  if (columns.size.channels == 3 && !names_colours) {
    reading.announce_correction(fmt::format(
        "{} If they lie in planes, name the columns r0, r1, ..., g0, ..., b0, ...", kColoursSideBySide));
  }
  return columns;
}

}  // namespace ringlet
