// Parquet files with a column of encoded pictures and one of labels, as Hugging Face has them.
#include <fmt/format.h>

#include <algorithm>

#include <nlohmann/json.hpp>

#include <ringlet/core/file.hpp>
#include <ringlet/core/memory_limit.hpp>
#include <ringlet/data/parquet.hpp>
#include <ringlet/data/readers/cells.hpp>
#include <ringlet/data/readers/split_files.hpp>

namespace ringlet {
namespace {

using Json = nlohmann::json;
using Kind = ParquetColumn::Kind;
using Places = std::vector<size_t>;

// Null unless the file's metadata names the classes of this column.
Json label_names(const ParquetLayout& layout, const std::string& column) {
  const auto entry = layout.metadata.find("huggingface");
  Json found =
      Json::parse(entry == layout.metadata.end() ? "" : entry->second, nullptr, /*allow_exceptions=*/false);
  for (const std::string& key : std::initializer_list<std::string>{"info", "features", column, "names"}) {
    found = found.is_object() && found.contains(key) ? Json(std::move(found[key])) : Json();
  }
  return found.is_array() && std::ranges::all_of(found, &Json::is_string) ? found : Json();
}

// The columns that pass the first of the tests that any passes.
Places columns_where(const ParquetLayout& layout,
                     std::initializer_list<std::function<bool(const ParquetColumn&)>> tests) {
  Places places;
  for (const auto& test : tests) {
    for (size_t place = 0; place < layout.columns.size(); ++place) {
      if (layout.columns[place].kind != Kind::other && test(layout.columns[place])) places.push_back(place);
    }
    if (!places.empty()) break;
  }
  return places;
}

[[noreturn]] void fail_without_one(const ParquetFile& file, const Places& found, std::string_view name) {
  std::vector<std::string> names;
  for (const ParquetColumn& column : file.layout().columns) names.push_back(column.name);
  fail<InputError>(
      "{} has {} that could be its {}s. Its columns are {}; the one to use should be called '{}'",
      file.path(), found.empty() ? "no column" : "several columns", name, fmt::join(names, ", "), name);
}

size_t picture_column(const ParquetFile& file) {
  const auto is_named = [](const ParquetColumn& column) {
    const std::string name = case_folded(column.name);
    return column.kind == Kind::bytes &&
           (name == "image.bytes" || name == "image" || name == "img.bytes" || name == "img");
  };
  const auto holds_bytes = [](const ParquetColumn& column) {
    return column.kind == Kind::bytes &&
           (column.name.ends_with("bytes") || has_picture_ending("." + column.name));
  };
  const Places found = columns_where(file.layout(), {is_named, holds_bytes});
  if (found.size() != 1) fail_without_one(file, found, "image");
  return found.front();
}

std::optional<size_t> label_column(const ParquetFile& file) {
  const Places found = columns_where(
      file.layout(),
      {[](auto& column) { return case_folded(column.name) == "label" || column.name == "fine_label"; },
       [](auto& column) { return role_of_column(column.name) == ColumnRole::label; },
       [&](auto& column) { return !label_names(file.layout(), column.name).is_null(); }});
  if (found.size() > 1) fail_without_one(file, found, "label");
  return found.empty() ? std::nullopt : std::optional(found.front());
}

// A dictionary or a run can stand for far more than the file holds.
void check_growth(const ParquetFile& file, uint64_t file_size, uint64_t unpacked) {
  constexpr uint64_t kAlwaysFine = uint64_t{256} << 20, kHighestRatio = 100;
  if (unpacked <= kAlwaysFine || unpacked / kHighestRatio <= file_size) return;
  fail<InputError>("{} unpacks to more than {}, over {} times its size", file.path(),
                   size_text(static_cast<double>(unpacked)), kHighestRatio);
}

// None if all are hidden, as those of test sets are by null or -1.
Labels read_labels(const ParquetFile& file, size_t column, Reading& reading) {
  const ParquetColumn& about = file.layout().columns[column];
  const Json names = label_names(file.layout(), about.name);
  const uint64_t file_size = InputFile(file.path()).size();
  Labels labels;
  int64_t row = 0, hidden = 0, first_hidden = 0;
  uint64_t text = 0;
  file.read(column, [&](const ParquetCell& cell) {
    ++row;
    const bool is_word = about.kind == Kind::bytes;
    if ((cell.is_null || (is_word && cell.bytes.empty())) && hidden++ == 0) first_hidden = row;
    check_growth(file, file_size, text += cell.bytes.size());
    is_word ? void(labels.words.emplace_back(cell.bytes)) : labels.numbers.push_back(cell.integer);
  });
  if (hidden == row || std::ranges::count(labels.numbers, -1) == row) return {};
  if (hidden > 0) fail<InputError>("{}, row {}: the label is missing", file.path(), first_hidden);
  if (!names.is_null()) {
    if (!reading.label_names.empty() && names != reading.label_names) {
      fail<InputError>("{} names other classes than the training set does", file.path());
    }
    reading.label_names = names;
  }
  return labels;
}

std::vector<Picture> read_pictures(const ParquetFile& file, const std::shared_ptr<Spool>& spool) {
  const size_t column = picture_column(file);
  const uint64_t file_size = InputFile(file.path()).size(), start = spool->size();
  std::vector<Picture> pictures;
  file.read(column, [&](const ParquetCell& cell) {
    check_growth(file, file_size, spool->size() - start + cell.bytes.size());
    pictures.push_back({fmt::format("{}, row {}", file.path(), pictures.size() + 1), spool, spool->size(),
                        cell.bytes.size()});
    spool->append(cell.bytes);
  });

  // A row may have only the path of a file.
  const std::string& name = file.layout().columns[column].name;
  const Places paths = columns_where(
      file.layout(), {[&](auto& other) { return other.name == Path(name).stem().string() + ".path"; }});
  if (paths.empty() || std::ranges::count(pictures, 0U, &Picture::size) == 0) return pictures;
  auto picture = pictures.begin();
  file.read(paths.front(), [&](const ParquetCell& cell) {
    if (picture->size == 0 && !cell.bytes.empty()) *picture = {folder_of(file.path()) / cell.bytes};
    ++picture;
  });
  return pictures;
}

// Hugging Face keeps them in data/ or in a folder for each configuration, perhaps with one for each split
// below.
std::vector<std::string> files_under(const Path& folder, int depth) {
  std::vector<std::string> names = files_ending_in(folder, {".parquet"});
  if (!names.empty() || depth == 0) return names;
  for (const std::string& inner : list_folder(folder, /*searched=*/true).folders) {
    for (const std::string& name : files_under(folder / inner, depth - 1)) {
      names.push_back(Path(inner) / name);
    }
  }
  return names;
}

}  // namespace

Parts read_parquet_set(const Path& path, Reading& reading) {
  if (!is_folder(path) && InputFile(path).head(4) != "PAR1") return {};
  const std::vector<std::string> names =
      is_folder(path) ? files_under(path, 2) : files_ending_in(path, {".parquet"});
  if (is_folder(path) && names.empty()) return {};

  // Pictures stay encoded in memory while they take a small part of the budget, and go to a disk after that.
  const uint64_t budget = std::min<uint64_t>(reading.options.cache_bytes, spare_memory() / 2) / 4;
  constexpr uint64_t kSmallFile = uint64_t{1} << 20;
  const auto in_memory = std::make_shared<Spool>(path, true);
  std::shared_ptr<Spool> on_disk;
  const auto read = [&](const Path& name, Split split) -> Parts {
    const ParquetFile file(name);
    constexpr double kBytesForRow = 256;
    require_memory(static_cast<double>(file.layout().rows) * kBytesForRow, file.path());
    Part part{.split = split, .path = name};
    const size_t pictures = picture_column(file);
    if (!reading.predicts) {
      const std::optional<size_t> column = label_column(file);
      if (!column && split == Split::train) fail_without_one(file, {}, "label");
      if (column) part.labels = read_labels(file, *column, reading);
      if (part.labels.empty()) return {};
    }
    uint64_t bytes = 0;
    for (const ParquetLayout::Group& group : file.layout().groups) bytes += group.unpacked_bytes[pictures];
    check_growth(file, InputFile(name).size(), bytes);
    const bool fits = in_memory->size() + bytes <= std::max(budget, kSmallFile);
    if (!fits && !on_disk) on_disk = std::make_shared<Spool>(path, false);
    part.pictures = read_pictures(file, fits ? in_memory : on_disk);
    Parts parts;
    parts.push_back(std::move(part));
    return parts;
  };
  return read_split_files(path, names, read, reading);
}

}  // namespace ringlet
