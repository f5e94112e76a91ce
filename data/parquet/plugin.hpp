// What the Parquet plug-in offers. It is the only code that is linked with Apache Arrow.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace ringlet {

struct ParquetColumn {
  enum class Kind { bytes, integers, other };

  std::string name;  // a struct's field is "image.bytes"
  Kind kind = Kind::other;
  std::string type;  // for messages: "INT64", "lists"
};

struct ParquetCell {
  bool is_null = true;
  std::string_view bytes;  // valid only while the cell is visited
  int64_t integer = 0;
};

using VisitCell = std::function<void(const ParquetCell&)>;

// What a file's footer says.
struct ParquetLayout {
  struct Group {
    int64_t rows = 0;
    std::vector<int64_t> unpacked_bytes;  // for each column; a dictionary's entries count once
  };

  std::vector<ParquetColumn> columns;
  std::vector<Group> groups;
  int64_t rows = 0;
  std::map<std::string, std::string> metadata;  // Hugging Face has its class names under "huggingface"
};

// It throws a std::exception for a bad file.
class ParquetSource {
 public:
  virtual ~ParquetSource() = default;
  virtual ParquetLayout layout() const = 0;
  virtual void read(size_t column, size_t group, const VisitCell& visit) const = 0;
};

}  // namespace ringlet

// The caller owns the result.
extern "C" ringlet::ParquetSource* ringlet_open_parquet(const std::string& path);
