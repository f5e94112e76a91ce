// A table with one square image in each row, as Kaggle's MNIST and FER2013 have.
#include <algorithm>
#include <map>

#include <ringlet/core/memory_limit.hpp>
#include <ringlet/core/printable.hpp>
#include <ringlet/data/readers/arrays.hpp>
#include <ringlet/data/readers/pixel_columns.hpp>
#include <ringlet/data/readers/split_files.hpp>

namespace ringlet {
namespace {

constexpr std::string_view kPixel = "a pixel: a whole number from 0 to 255";

// Among words these may be classes, but not among numbers.
bool may_mark_a_gap(std::string_view word) {
  constexpr std::string_view kMarks[] = {"nan", "na", "n/a", "null", "none", "inf", "?"};
  return std::ranges::count(kMarks, case_folded(word)) > 0;
}

// One pass over the rows.
class PixelRows {
 public:
  PixelRows(Path path, Split split, const PixelColumns& columns, const Reading& reading, bool has_fractions)
      : path_(std::move(path)),
        split_(split),
        columns_(columns),
        predicts_(reading.predicts),
        has_fractions_(has_fractions),
        rows_(path_) {}

  // Returns false on finding fractions of 1 where bytes were expected.
  bool read() {
    for (int64_t row = 0; row < columns_.rows_above; ++row) rows_.next();
    while ((cells_ = rows_.next()) != nullptr) {
      check_cell_count();
      const bool says_split =
          columns_.split && *columns_.split < cells_->size() && !predicts_ && split_ == Split::train;
      Share& share = shares_[says_split ? split_in_cell((*cells_)[*columns_.split], rows_.place()) : split_];
      if (columns_.label && !predicts_) read_label(share.labels);
      if (!read_pixels(make_room(*share.pixels))) return false;
    }
    // One word among numbers is a slip, not a class. So are marks for missing values.
    if (has_number_ && (words_ == 1 || (words_ > 0 && words_ == gaps_))) throw InputError(first_word_error_);
    return true;
  }

  ValueRange range() const { return {0, std::max(brightest_, 1.0), !has_fractions_}; }

  Parts parts() && {
    Parts parts;
    for (auto& [split, share] : shares_) {
      if (split == Split::unlabelled) continue;
      if (words_ > 0) share.labels.numbers.clear();
      const std::shared_ptr<uint8_t> pixels(share.pixels, share.pixels->data());
      const int64_t count = std::ssize(*share.pixels) / columns_.size.bytes();
      parts.push_back({.split = split,
                       .path = path_,
                       .rows = std::make_shared<PackedImages>(columns_.size, count, pixels),
                       .labels = std::move(share.labels)});
    }
    return parts;
  }

 private:
  // The rows of one split.
  struct Share {
    std::shared_ptr<std::vector<uint8_t>> pixels = std::make_shared<std::vector<uint8_t>>();
    Labels labels;
  };

  std::string complaint(size_t column, std::string_view cell, std::string_view wanted) const {
    return fmt::format("{}, column {}: {} is not {}", rows_.place(), column + 1, shown(bare(cell)), wanted);
  }

  // Columns after the last one in use, such as remarks, may be left empty.
  void check_cell_count() const {
    if (cells_->size() == columns_.count) return;
    const size_t last_used = std::max(std::ranges::max(columns_.pixels), columns_.label.value_or(0));
    if (cells_->size() > last_used && cells_->size() < columns_.count) return;
    fail<InputError>("{}: expected {} values but found {}", rows_.place(), columns_.count, cells_->size());
  }

  void read_label(Labels& labels) {
    const std::string_view cell = bare((*cells_)[*columns_.label]);
    const auto error = [&] {
      return complaint(*columns_.label, cell, "a label: a whole number, or one of a set of words");
    };
    const std::optional<double> number = number_in(cell);
    if (marks_a_gap(cell) || (number && (*number != std::floor(*number) || std::abs(*number) > 1e15))) {
      throw InputError(error());
    }
    labels.words.emplace_back(cell);
    labels.numbers.push_back(static_cast<int64_t>(number.value_or(0)));
    has_number_ = has_number_ || number;
    if (!number && words_++ == 0) first_word_error_ = error();
    if (!number && may_mark_a_gap(cell)) ++gaps_;
  }

  uint8_t* make_room(std::vector<uint8_t>& pixels) const {
    constexpr double kLabelBytes = sizeof(std::string) + sizeof(int64_t);
    const size_t size = pixels.size(), each = columns_.size.bytes();
    if (size + each > pixels.capacity()) {
      require_memory(2 * static_cast<double>(size) * (1 + kLabelBytes / static_cast<double>(each)),
                     path_.string());
      pixels.reserve(2 * size + each);
    }
    pixels.resize(size + each);
    return &pixels[size];
  }

  bool read_pixels(uint8_t* out) {
    const bool is_list = columns_.pixels.size() == 1;
    const size_t count = columns_.size.bytes();
    if (is_list) split_list((*cells_)[columns_.pixels[0]], listed_);
    if (is_list && listed_.size() != count) {
      fail<InputError>("{}: expected {} pixels but found {}", rows_.place(), count, listed_.size());
    }
    const double scale = has_fractions_ ? 255 : 1;
    for (size_t i = 0; i < count; ++i) {
      const size_t column = columns_.pixels[is_list ? 0 : i];
      const std::string_view cell = is_list ? listed_[i] : (*cells_)[column];
      const double value = number_in(cell).value_or(-1);
      if (value < 0 || value * scale > 255) {
        throw InputError(complaint(column, cell, has_fractions_ ? "a pixel from 0 to 1" : kPixel));
      }
      out[i] = static_cast<uint8_t>(has_fractions_ ? std::lrint(value * scale) : static_cast<int>(value));
      if (out[i] != value && !has_fractions_) {
        if (value < 1 && brightest_ <= 1) return false;
        throw InputError(complaint(column, cell, kPixel));
      }
      brightest_ = std::max(brightest_, value);
    }
    return true;
  }

  Path path_;
  Split split_;
  const PixelColumns& columns_;
  bool predicts_, has_fractions_;
  Rows rows_;
  const Cells* cells_ = nullptr;
  Cells listed_;
  std::map<Split, Share> shares_;
  double brightest_ = 0;
  bool has_number_ = false;
  int64_t words_ = 0, gaps_ = 0;
  std::string first_word_error_;
};

Parts read_table(const Path& path, Split split, Reading& reading) {
  const PixelColumns columns = find_pixel_columns(path, reading);
  if (!columns.label && !reading.predicts) return {};
  std::optional<PixelRows> rows(std::in_place, path, split, columns, reading, /*has_fractions=*/false);
  if (!rows->read()) rows.emplace(path, split, columns, reading, /*has_fractions=*/true).read();

  const ValueRange range = rows->range();
  const PixelScale scale = choose_row_scale(range, path, reading);
  Parts parts = std::move(*rows).parts();
  // Only now is it known what a table of zeros and ones means.
  for (const Part& part : parts) {
    if (scale != kFractions || !range.whole) break;
    for (uint8_t& pixel : std::span(part.rows->at(0), part.rows->at(part.size()))) pixel *= 255;
  }
  return parts;
}

}  // namespace

Parts read_pixel_csv(const Path& path, Reading& reading) {
  const auto read = [&](const Path& file, Split split) { return read_table(file, split, reading); };
  // A file may have any ending, and those of its set have the same.
  const std::string own = case_folded((path.extension() == ".gz" ? path.stem() : path).extension().string());
  const auto names = is_folder(path) ? files_ending_in(path, {".csv", ".tsv"}) : files_ending_in(path, {own});
  return read_split_files(path, names, read, reading);
}

}  // namespace ringlet
