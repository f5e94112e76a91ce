#include <ringlet/data/parquet/plugin.hpp>

#include <arrow/util/key_value_metadata.h>
#include <parquet/column_reader.h>
#include <parquet/file_reader.h>

#include <stdexcept>

namespace ringlet {
namespace {

void set_value(ParquetCell& cell, int64_t value) { cell.integer = value; }
void set_value(ParquetCell& cell, const parquet::ByteArray& value) {
  cell.bytes = {reinterpret_cast<const char*>(value.ptr), value.len};
}

template <class Reader>
void read_cells(parquet::ColumnReader& untyped, const VisitCell& visit) {
  constexpr int64_t kBatch = 64;
  auto& reader = static_cast<Reader&>(untyped);
  const int16_t level_of_values = reader.descr()->max_definition_level();
  std::vector<int16_t> levels(kBatch, level_of_values);  // a lower level marks a null
  std::vector<typename Reader::T> values(kBatch);
  while (reader.HasNext()) {
    int64_t value_count = 0;
    const int64_t count = reader.ReadBatch(kBatch, levels.data(), nullptr, values.data(), &value_count);
    if (count == 0) throw std::runtime_error("a page is cut short");
    for (int64_t row = 0, next = 0; row < count; ++row) {
      ParquetCell cell{.is_null = levels[row] < level_of_values};
      if (!cell.is_null && next == value_count) throw std::runtime_error("a page has too few values");
      if (!cell.is_null) set_value(cell, values[next++]);
      visit(cell);
    }
  }
}

ParquetColumn column_at(const parquet::SchemaDescriptor& schema, int index) {
  using Kind = ParquetColumn::Kind;
  const parquet::ColumnDescriptor& column = *schema.Column(index);
  if (column.max_repetition_level() > 0) return {schema.GetColumnRoot(index)->name(), Kind::other, "lists"};
  const parquet::Type::type type = column.physical_type();
  const bool is_integer = type == parquet::Type::INT32 || type == parquet::Type::INT64;
  const Kind kind = type == parquet::Type::BYTE_ARRAY ? Kind::bytes
                    : is_integer                      ? Kind::integers
                                                      : Kind::other;
  return {column.path()->ToDotString(), kind, parquet::TypeToString(type)};
}

class ArrowSource : public ParquetSource {
 public:
  explicit ArrowSource(const std::string& path) {
    parquet::ReaderProperties properties;
    properties.set_page_checksum_verification(true);
    properties.enable_buffered_stream();  // or a group's whole column would be read at once
    file_ = parquet::ParquetFileReader::OpenFile(path, /*memory_map=*/false, properties);
  }

  ParquetLayout layout() const override {
    const parquet::FileMetaData& footer = *file_->metadata();
    ParquetLayout layout{.rows = footer.num_rows()};
    for (int index = 0; index < footer.num_columns(); ++index) {
      layout.columns.push_back(column_at(*footer.schema(), index));
    }
    for (int index = 0; index < footer.num_row_groups(); ++index) {
      const auto stored = footer.RowGroup(index);
      ParquetLayout::Group& group = layout.groups.emplace_back();
      group.rows = stored->num_rows();
      for (int column = 0; column < footer.num_columns(); ++column) {
        group.unpacked_bytes.push_back(stored->ColumnChunk(column)->total_uncompressed_size());
      }
    }
    if (const auto& pairs = footer.key_value_metadata()) {
      for (int64_t index = 0; index < pairs->size(); ++index) {
        layout.metadata[pairs->key(index)] = pairs->value(index);
      }
    }
    return layout;
  }

  void read(size_t column, size_t group, const VisitCell& visit) const override {
    const auto reader = file_->RowGroup(static_cast<int>(group))->Column(static_cast<int>(column));
    if (reader->type() == parquet::Type::INT32) return read_cells<parquet::Int32Reader>(*reader, visit);
    if (reader->type() == parquet::Type::INT64) return read_cells<parquet::Int64Reader>(*reader, visit);
    read_cells<parquet::ByteArrayReader>(*reader, visit);
  }

 private:
  std::unique_ptr<parquet::ParquetFileReader> file_;
};

}  // namespace
}  // namespace ringlet

extern "C" ringlet::ParquetSource* ringlet_open_parquet(const std::string& path) {
  return new ringlet::ArrowSource(path);
}
