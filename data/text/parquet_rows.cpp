// A column of a Parquet file.
#include <ringlet/core/error.hpp>
#include <ringlet/core/memory_limit.hpp>
#include <ringlet/data/encoding.hpp>
#include <ringlet/data/parquet.hpp>
#include <ringlet/data/text/tables.hpp>

namespace ringlet {
namespace {

// A small file can stand for much text, through its compression or its dictionary. So the sizes come first.
void require_room_for(const ParquetFile& file, size_t place) {
  const double for_rows = kMemoryPerRow * static_cast<double>(file.layout().rows);
  double unpacked = 0, bytes = 0;
  for (const auto& group : file.layout().groups) unpacked += static_cast<double>(group.unpacked_bytes[place]);
  require_memory(for_rows + kMemoryPerByte * unpacked, file.path());
  file.read(place, [&](const ParquetCell& cell) { bytes += static_cast<double>(cell.bytes.size()); });
  require_memory(for_rows + kMemoryPerByte * bytes, file.path());
}

std::vector<std::string> read_cells(const ParquetFile& file, size_t place) {
  const ParquetColumn& column = file.layout().columns[place];
  if (column.kind != ParquetColumn::Kind::bytes) {
    fail<InputError>("{}: the column '{}' holds {}, not text", file.path(), column.name, column.type);
  }
  require_room_for(file, place);
  std::vector<std::string> rows;
  rows.reserve(file.layout().rows);
  file.read(place, [&](const ParquetCell& cell) {
    if (find_invalid_utf8(cell.bytes) != std::string::npos) {
      fail<InputError>("{}, row {}: the column '{}' is not UTF-8 text", file.path(), rows.size() + 1,
                       column.name);
    }
    rows.emplace_back(cell.bytes);
  });
  return rows;
}

}  // namespace

TextColumn read_parquet_column(const ColumnRequest& request) {
  const ParquetFile file(request.path);
  std::vector<std::string> names;
  for (const ParquetColumn& column : file.layout().columns) names.push_back(column.name);
  TextColumn column;
  check_columns(names, request, column);
  column.rows = read_cells(file, find_column(names, request).value());
  if (const auto place = find_completion(names, request)) column.completions = read_cells(file, *place);
  return column;
}

}  // namespace ringlet
