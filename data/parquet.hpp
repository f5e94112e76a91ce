// Parquet files, through the plug-in that lies in lib/ringlet beside the program's bin.
#pragma once

#include <memory>

#include <ringlet/data/parquet/plugin.hpp>

namespace ringlet {

// Checks the row counts and the pages' checksums. Its errors are InputErrors that name the file.
class ParquetFile {
 public:
  explicit ParquetFile(std::string path);

  const std::string& path() const { return path_; }
  const ParquetLayout& layout() const { return layout_; }

  // Visits each row's cell in a column of bytes or integers. Only a page and the dictionary are in memory, so
  // a caller that keeps the cells can add up their sizes first. Several threads may read at once.
  void read(size_t column, const VisitCell& visit) const;
  // The same for the rows of one group.
  void read(size_t column, size_t group, const VisitCell& visit) const;

 private:
  std::string path_;
  std::shared_ptr<const ParquetSource> source_;
  ParquetLayout layout_;
};

}  // namespace ringlet
