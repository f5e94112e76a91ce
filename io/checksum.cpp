#include <ringlet/io/checksum.hpp>

#include <fmt/format.h>
#include <libdeflate.h>

#include <algorithm>

#include <ringlet/io/byte_cursor.hpp>
#include <ringlet/io/common.hpp>

namespace ringlet {
namespace {

class Checksum {
 public:
  explicit Checksum(const Metadata& metadata) {
    for (const auto& [key, value] : metadata) {
      if (key != kChecksumKey) add(fmt::format("{}={}\n", key, value));
    }
  }

  void add_heading(const std::string& name, bool is_float, std::span<const int64_t> sizes) {
    add(fmt::format("{} {} {}\n", name, is_float ? "float" : "integer", fmt::join(sizes, ",")));
  }
  void add(std::string_view bytes) {
    if (!bytes.empty()) value_ = libdeflate_crc32(value_, bytes.data(), bytes.size());
  }
  std::string text() const { return fmt::format("crc32:{:08x}", value_); }

 private:
  uint32_t value_ = 0;
};

}  // namespace

std::string checksum_of(const Metadata& metadata, std::vector<NamedTensor> tensors, const Fetch& fetch) {
  std::ranges::sort(tensors, {}, &NamedTensor::name);
  Checksum checksum(metadata);
  for (const auto& [name, tensor] : tensors) {
    checksum.add_heading(name, tensor.dtype() == DType::f32, tensor.shape().sizes());
    for_each_piece(fetch ? fetch({name, tensor}) : tensor,
                   [&](std::string_view bytes) { checksum.add(bytes); });
  }
  return checksum.text();
}

std::string checksum_of(const TensorFile& file) {
  Checksum checksum(file.metadata);
  for (const auto& [name, tensor] : file.tensors) {
    checksum.add_heading(name, tensor.type == StoredType::f32, tensor.shape);
    checksum.add(as_text(tensor.read()));
  }
  return checksum.text();
}

}  // namespace ringlet
