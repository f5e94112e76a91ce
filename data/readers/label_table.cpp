// Pictures in any folders, and a table that gives each one's class. The samples are ordered as class folders
// would order them.
#include <fmt/format.h>

#include <algorithm>

#include <ringlet/core/printable.hpp>
#include <ringlet/data/readers/cells.hpp>
#include <ringlet/data/readers/picture_folders.hpp>
#include <ringlet/data/readers/picture_index.hpp>
#include <ringlet/data/readers/split_files.hpp>

namespace ringlet {
namespace {

using Row = std::vector<std::string>;

struct Columns {
  Row header;             // empty if the table has none
  size_t rows_above = 0;  // titles and the header
  size_t picture = 0;
  std::optional<size_t> label, split;
  bool names_its_label = false, has_other_columns = false;
};

// None if it is a table of pixels, or no table at all.
std::vector<Row> first_rows(const Path& table) try {
  constexpr size_t kRows = 20, kMostColumns = 64;
  if (describe_table(TextReader(table).peek()) != "text") return {};
  std::vector<Row> found;
  Rows rows(table);
  for (const Cells* cells = nullptr; found.size() < kRows && (cells = rows.next()) != nullptr;) {
    if (cells->size() > kMostColumns || std::ranges::any_of(*cells, lists_pixels)) return {};
    std::ranges::transform(*cells, std::back_inserter(found.emplace_back()),
                           [](auto cell) { return std::string(bare(cell)); });
  }
  return found;
} catch (const InputError&) {
  return {};
}

bool has_word(std::string_view name, std::initializer_list<std::string_view> wanted) {
  const std::vector<std::string> words = words_of(name);
  return std::ranges::find_first_of(words, wanted) != words.end();
}

void find_label(Columns& columns, size_t count, const Row& example) {
  std::vector<size_t> named, hinted, others;
  for (size_t column = 0; column < count; ++column) {
    const std::string name = columns.header.empty() ? "column" : columns.header[column];
    const ColumnRole role = role_of_column(name);
    if (column == columns.picture || role == ColumnRole::index) continue;
    if (role == ColumnRole::split && column < example.size() && split_in(example[column])) {
      columns.split = column;
    } else if (role == ColumnRole::label && (name != "y" || count == 2)) {
      named.push_back(column);
    } else {
      (has_word(name, {"label", "class", "category", "target"}) ? hinted : others).push_back(column);
    }
  }
  columns.names_its_label = !named.empty() || hinted.size() == 1;
  const std::vector<size_t>& best = !named.empty() ? named : !hinted.empty() ? hinted : others;
  if (best.size() == 1 || !named.empty()) columns.label = best.front();
  columns.has_other_columns = !best.empty();
}

class LabelTables {
 public:
  LabelTables(Path root, Reading& reading) : root_(std::move(root)), reading_(reading) {}

  // As the table's name says, or that of its folder.
  std::optional<Split> split_of(const Path& table) const {
    const std::optional<SplitName> named = split_in(table.lexically_proximate(root_).string());
    return named ? std::optional(named->split) : std::nullopt;
  }

  // Nothing if no column names pictures.
  std::optional<Columns> find_columns(const Path& table, bool was_given) {
    const std::vector<Row> rows = first_rows(table);
    if (rows.empty()) return std::nullopt;
    // Titles have fewer cells than the rows do.
    const auto top = std::ranges::find_if(rows, [&](const Row& row) {
      return row.size() >= rows.back().size() || std::ranges::any_of(row, has_picture_ending);
    });
    const std::optional<Split> split = split_of(table);
    std::optional<size_t> best;
    int most = 0;
    for (size_t column = 0; column < top->size(); ++column) {
      const bool has_ending = column < rows.back().size() && has_picture_ending(rows.back()[column]);
      const bool is_named = has_word(
          (*top)[column], {"id", "imageid", "file", "filename", "filepath", "path", "image", "img", "name"});
      if (!has_ending && !is_named && (column > 0 || top->size() > 2)) continue;
      // A file name is a better sign than an id, and a table that the user gave may lack all its pictures.
      int score = has_ending && (was_given || index().empty()) ? 1 : 0;
      for (const Row& row : rows) {
        if (column < row.size() && !index().find(row[column], split).empty()) score += has_ending ? 100 : 1;
      }
      if (score > most) std::tie(best, most) = std::pair(column, score);
    }
    if (!best) return std::nullopt;

    const std::string& first = (*top)[*best];
    const bool has_header =
        !has_picture_ending(first) && !number_in(first) && index().find(first, split).empty();
    Columns columns{.header = has_header ? *top : Row(),
                    .rows_above = static_cast<size_t>(top - rows.begin()) + (has_header ? 1 : 0),
                    .picture = *best};
    find_label(columns, top->size(), rows.back());
    return columns;
  }

  // Whether it labels pictures that their folders do not. Else it repeats the folders, or is about something
  // else.
  bool tells_more_than_folders(const Path& table, const Columns& columns) {
    if (!columns.label) return false;
    const std::optional<Split> named = split_of(table);
    std::map<Path, std::set<std::string>> labels_in;
    Rows rows(table);
    while (const Cells* cells = rows.next()) {
      if (cells->size() <= std::max(columns.picture, *columns.label)) continue;
      for (const auto* entry : index().find(bare((*cells)[columns.picture]), named)) {
        labels_in[Path(entry->path).parent_path()].emplace(bare((*cells)[*columns.label]));
      }
    }
    const auto is_mixed = [](const auto& folder) { return folder.second.size() > 1; };
    return std::ranges::any_of(labels_in, is_mixed) && (columns.names_its_label || labels_in.size() == 1);
  }

  Parts read(const Path& table, Split split, const Columns& columns) {
    if (!columns.label && !reading_.predicts) {
      if (!columns.has_other_columns || split != Split::train) return {};
      fail<InputError>("{} has the columns {}. Which is the class? Call it 'label'", table.string(),
                       fmt::join(columns.header, ", "));
    }
    const std::optional<Split> named = split_of(table);
    std::map<Split, std::vector<Line>> lines;
    Rows rows(table);
    for (size_t row = 0; row < columns.rows_above; ++row) rows.next();
    while (const Cells* cells = rows.next()) {
      const auto cell = [&](std::optional<size_t> column) {
        return column && *column < cells->size() ? bare((*cells)[*column]) : "";
      };
      const std::optional<Split> stated =
          columns.split ? split_in_cell(cell(columns.split), rows.place()) : named;
      const PictureIndex::Entry& entry = picture_for(cell(columns.picture), stated, rows);
      Split own = split;
      if (split == Split::train && (columns.split || !stated)) {
        own = stated.value_or(entry.split.value_or(split));
      }
      lines[reading_.predicts ? split : own].push_back(
          {composed(cell(columns.label)), entry.path, rows.line()});
    }
    Parts parts;
    for (auto& [own, list] : lines) {
      const bool is_unlabelled =
          std::ranges::all_of(list, [](const Line& line) { return marks_a_gap(line.label); });
      if (!reading_.predicts && (is_unlabelled || own == Split::unlabelled)) continue;
      if (!reading_.predicts) check_and_order(table, list);
      Part& part = parts.emplace_back(Part{.split = own, .path = table});
      for (Line& line : list) {
        used_.insert(line.picture);
        part.pictures.push_back({line.picture});
        part.labels.words.push_back(std::move(line.label));
      }
    }
    return parts;
  }

  void name_unused() {
    std::set<Path> folders;
    for (const Path& picture : used_) folders.insert(picture.parent_path());
    for (const Path& folder : folders) {
      const auto unlisted = std::ranges::count_if(list_folder(folder).files, [&](const std::string& name) {
        return has_picture_ending(name) && !used_.contains(folder / name);
      });
      if (unlisted > 0) {
        reading_.notices.push_back(
            fmt::format("{} pictures in {} have no label and are left out.", unlisted, folder.string()));
      }
    }
    name_unused_folders(root_, folders, reading_);
  }

 private:
  struct Line {
    std::string label;
    Path picture;
    int64_t number;
  };

  // Made only once a table may need it, since it walks the whole tree.
  const PictureIndex& index() { return index_ ? *index_ : index_.emplace(root_, reading_); }

  const PictureIndex::Entry& picture_for(std::string_view cell, std::optional<Split> split,
                                         const Rows& rows) {
    const std::vector<const PictureIndex::Entry*> found = index().find(cell, split);
    if (found.empty()) {
      fail<InputError>("{}: there is no picture {} under {}", rows.place(), shown(cell), root_.string());
    }
    if (found.size() > 1) {
      fail<InputError>("{}: {} could be {} or {}; give its path", rows.place(), shown(cell), found[0]->path,
                       found[1]->path);
    }
    return *found.front();
  }

  // A picture that is listed twice counts once.
  static void check_and_order(const Path& table, std::vector<Line>& lines) {
    std::map<Path, std::string> label_of;
    std::erase_if(lines, [&](const Line& line) {
      if (marks_a_gap(line.label)) {
        fail<InputError>("{}, line {}: the label is missing", table.string(), line.number);
      }
      const auto [above, is_new] = label_of.emplace(line.picture, line.label);
      if (above->second != line.label) {
        fail<InputError>("{}, line {}: {} is {} here and {} above", table.string(), line.number,
                         line.picture.string(), shown(line.label), shown(above->second));
      }
      return !is_new;
    });
    std::ranges::sort(lines, {}, [](const Line& line) { return std::tie(line.label, line.picture); });
  }

  Path root_;
  Reading& reading_;
  std::optional<PictureIndex> index_;
  std::set<Path> used_;
};

// Beside the pictures' folders, or as metadata.csv in each split's.
std::vector<std::string> tables_at(const Path& path) {
  std::vector<std::string> names = files_ending_in(path, {".csv", ".tsv", ".txt"});
  std::erase_if(names, [](const std::string& name) {
    return name.ends_with(".txt") && !split_in(name) && !has_word(name, {"labels"});
  });
  if (!names.empty() || !is_folder(path)) return names;
  for (const std::string& inner : list_folder(path).folders) {
    if (!split_in(inner)) continue;
    for (const std::string& name : files_ending_in(path / inner, {".csv", ".tsv"})) {
      names.push_back(Path(inner) / name);
    }
  }
  return names;
}

}  // namespace

Parts read_label_table(const Path& path, Reading& reading) {
  if (reading.is_format_1()) return {};
  const bool whole_folder = is_folder(path);
  const Path folder = whole_folder ? path : path.parent_path();
  LabelTables tables(whole_folder ? path : folder_of(path), reading);
  if (!whole_folder && !tables.find_columns(path, /*was_given=*/true)) return {};

  std::map<Path, Columns> found;
  std::vector<std::string> names = tables_at(path);
  if (!whole_folder) names.push_back(path.filename());
  for (const std::string& name : names) {
    if (const auto columns = tables.find_columns(folder / name, !whole_folder)) {
      found.emplace(folder / name, *columns);
    }
  }
  // A split's table whose pictures are all missing is known by its header.
  std::erase_if(names, [&](const std::string& name) {
    if (found.empty() || found.contains(folder / name)) return found.empty();
    const std::vector<Row> rows = first_rows(folder / name);
    const Columns& other = found.begin()->second;
    const bool is_alike = split_in(name) && other.rows_above > 0 && other.rows_above < rows.size() &&
                          rows[other.rows_above - 1] == other.header;
    if (is_alike) found.emplace(folder / name, other);
    return !is_alike;
  });
  if (whole_folder && !found.empty() && find_layout(path, reading).classes.size() > 1) {
    const auto can_train = [&](const auto& table) {
      return table.second.label && tables.split_of(table.first).value_or(Split::train) == Split::train;
    };
    const auto is_needed = [&](const auto& table) {
      return tables.tells_more_than_folders(table.first, table.second);
    };
    if (std::ranges::none_of(found, can_train) || std::ranges::none_of(found, is_needed)) return {};
  }
  const auto read = [&](const Path& table, Split split) {
    return tables.read(table, split, found.at(table));
  };
  Parts parts = read_split_files(path, names, read, reading);
  if (!parts.empty() && !reading.predicts) tables.name_unused();
  return parts;
}

}  // namespace ringlet
