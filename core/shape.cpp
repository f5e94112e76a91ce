#include <ringlet/core/shape.hpp>

#include <algorithm>

#include <ringlet/core/error.hpp>

namespace ringlet {

Shape::Shape(std::span<const int64_t> sizes) : rank_(static_cast<int>(sizes.size())) {
  // Far beyond any memory, and small enough that a count of bytes cannot overflow.
  constexpr int64_t kMaxCount = int64_t{1} << 56;
  if (rank_ > kMaxRank) fail("a tensor has at most {} dimensions, not {}", kMaxRank, rank_);
  std::ranges::copy(sizes, sizes_.begin());
  for (const int64_t size : sizes) {
    if (size < 0) fail("shape {} has a negative size", str());
    if (__builtin_mul_overflow(count_, size, &count_) || count_ > kMaxCount) {
      fail<OutOfMemory>("out of memory: no machine holds a tensor of shape {}", str());
    }
  }
}

int64_t Shape::operator[](int dimension) const { return sizes_[place_of(dimension)]; }

Shape Shape::with(int dimension, int64_t size) const {
  std::array<int64_t, kMaxRank> changed = sizes_;
  changed[place_of(dimension)] = size;
  return Shape(std::span(changed).first(static_cast<size_t>(rank_)));
}

std::string Shape::str() const {
  std::string text;
  for (const int64_t size : sizes()) text += (text.empty() ? "" : ", ") + std::to_string(size);
  return "[" + text + "]";
}

size_t Shape::place_of(int dimension) const {
  if (dimension < -rank_ || dimension >= rank_) fail("shape {} has no dimension {}", str(), dimension);
  return static_cast<size_t>(dimension < 0 ? dimension + rank_ : dimension);
}

}  // namespace ringlet
