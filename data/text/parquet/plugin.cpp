#include <ringlet/data/text/parquet/plugin.hpp>

#include <parquet/column_reader.h>
#include <parquet/file_reader.h>

#include <stdexcept>

namespace {

void read_cells(parquet::ByteArrayReader& reader, int16_t level_of_values, std::vector<std::string>& rows) {
  constexpr int64_t kBatch = 1024;
  std::vector<int16_t> levels(kBatch, level_of_values);  // a lower level marks a null
  std::vector<parquet::ByteArray> values(kBatch);
  while (reader.HasNext()) {
    int64_t value_count = 0;
    const int64_t count = reader.ReadBatch(kBatch, levels.data(), nullptr, values.data(), &value_count);
    if (count == 0) throw std::runtime_error("a page is cut short");
    for (int64_t row = 0, next = 0; row < count; ++row) {
      rows.emplace_back();
      if (levels[row] < level_of_values) continue;
      if (next == value_count) throw std::runtime_error("a page has too few values");
      const parquet::ByteArray& value = values[next++];
      rows.back().assign(reinterpret_cast<const char*>(value.ptr), value.len);
    }
  }
}

}  // namespace

extern "C" void ringlet_read_parquet(const std::string& path, const ringlet::ChooseColumn& choose,
                                     std::vector<std::string>& rows) {
  parquet::ReaderProperties properties;
  properties.set_page_checksum_verification(true);
  const auto file = parquet::ParquetFileReader::OpenFile(path, /*memory_map=*/false, properties);
  const parquet::SchemaDescriptor& schema = *file->metadata()->schema();

  std::vector<std::string> names(schema.num_columns());
  for (int index = 0; index < schema.num_columns(); ++index) {
    const bool is_list = schema.Column(index)->max_repetition_level() > 0;
    names[index] =
        is_list ? schema.GetColumnRoot(index)->name() : schema.Column(index)->path()->ToDotString();
  }
  const int chosen = static_cast<int>(choose(names));
  const parquet::ColumnDescriptor& column = *schema.Column(chosen);
  if (column.physical_type() != parquet::Type::BYTE_ARRAY || column.max_repetition_level() > 0) {
    const std::string held =
        column.max_repetition_level() > 0 ? "lists" : parquet::TypeToString(column.physical_type());
    throw std::runtime_error("the column '" + names[chosen] + "' holds " + held + ", not text");
  }

  for (int group = 0; group < file->metadata()->num_row_groups(); ++group) {
    const auto reader = file->RowGroup(group)->Column(chosen);
    read_cells(static_cast<parquet::ByteArrayReader&>(*reader), column.max_definition_level(), rows);
  }
}
