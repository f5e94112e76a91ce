#include <ringlet/core/shape.hpp>

#include <algorithm>

#include <ringlet/core/error.hpp>

namespace ringlet {

Dims::Dims(std::span<const int64_t> values) : size_(static_cast<int>(values.size())) {
  if (size_ > kMaxRank) fail("a tensor has at most {} dimensions, not {}", kMaxRank, size_);
  for (int i = 0; i < size_; ++i) values_[i] = values[i];
}

void Dims::insert(int place, int64_t value) {
  if (size_ >= kMaxRank) fail("a tensor has at most {} dimensions, not {}", kMaxRank, size_ + 1);
  for (int i = size_++; i > place; --i) values_[i] = values_[i - 1];
  values_[place] = value;
}

void Dims::erase(int place) { std::shift_left(values_.begin() + place, values_.begin() + size_--, 1); }

std::string Dims::str() const {
  std::string text;
  for (const int64_t value : *this) text += (text.empty() ? "" : ", ") + std::to_string(value);
  return "[" + text + "]";
}

bool Dims::operator==(const Dims& other) const {
  return std::ranges::equal(*this, other, [](int64_t a, int64_t b) { return a == b; });  // too few for memcmp
}

Shape::Shape(std::span<const int64_t> sizes) : sizes_(sizes) {
  // Far beyond any memory, and small enough that a count of bytes cannot overflow.
  constexpr int64_t kMaxCount = int64_t{1} << 56;
  for (const int64_t size : sizes) {
    if (size < 0) fail("shape {} has a negative size", str());
    if (__builtin_mul_overflow(count_, size, &count_) || count_ > kMaxCount) {
      fail<OutOfMemory>("out of memory: no machine holds a tensor of shape {}", str());
    }
  }
}

Shape Shape::with(int64_t dimension, int64_t size) const {
  Dims changed = sizes_;
  changed[place_of(dimension)] = size;
  return Shape(changed);
}

int Shape::place_of(int64_t dimension, const char* op) const {
  if (dimension < -rank() || dimension >= rank()) fail("{}: {} has no dimension {}", op, str(), dimension);
  return static_cast<int>(dimension < 0 ? dimension + rank() : dimension);
}

}  // namespace ringlet
