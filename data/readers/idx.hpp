// The IDX format: two zero bytes, the element type, the number of dimensions, their sizes, and the elements.
// Everything is big-endian.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include <ringlet/data/bytes.hpp>

namespace ringlet {

class IdxArray {
 public:
  // Throws an InputError, which names `path`, unless `content` is a whole IDX array.
  IdxArray(Bytes content, const std::string& path);

  const std::vector<int64_t>& sizes() const { return sizes_; }
  int64_t count() const { return count_; }
  double operator[](int64_t index) const;
  // The elements themselves if they are unsigned bytes, else null.
  std::shared_ptr<uint8_t> bytes() const;

 private:
  Bytes content_;
  uint8_t type_ = 0;
  std::vector<int64_t> sizes_;
  int64_t count_ = 0;
  uint8_t* elements_ = nullptr;
};

}  // namespace ringlet
