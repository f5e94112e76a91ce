// A tensor's dimensions, in PyTorch's order.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <vector>

namespace ringlet {

inline constexpr int kMaxRank = 8;

// A short list of integers: sizes, strides, or a choice of dimensions.
class Dims {
 public:
  Dims() = default;
  Dims(int64_t only) : values_{only}, size_(1) {}
  Dims(std::initializer_list<int64_t> values) : Dims(std::span(values.begin(), values.size())) {}
  Dims(const std::vector<int64_t>& values) : Dims(std::span(values)) {}
  explicit Dims(std::span<const int64_t> values);

  int size() const { return size_; }
  int64_t& operator[](int64_t i) { return values_[i]; }
  int64_t operator[](int64_t i) const { return values_[i]; }
  const int64_t* begin() const { return values_.data(); }
  const int64_t* end() const { return begin() + size_; }
  void insert(int place, int64_t value);
  void push_back(int64_t value) { insert(size_, value); }
  void erase(int place);
  // As in "[32, 784]".
  std::string str() const;

  bool operator==(const Dims& other) const;

 private:
  std::array<int64_t, kMaxRank> values_{};
  int size_ = 0;
};

class Shape {
 public:
  Shape() = default;  // a scalar
  Shape(std::initializer_list<int64_t> sizes) : Shape(std::span(sizes.begin(), sizes.size())) {}
  explicit Shape(std::span<const int64_t> sizes);

  int rank() const { return sizes_.size(); }
  // A negative dimension counts from the end.
  int64_t operator[](int64_t dimension) const {
    return sizes_[dimension >= 0 && dimension < rank() ? dimension : place_of(dimension)];
  }
  int64_t count() const { return count_; }
  const Dims& sizes() const { return sizes_; }
  operator const Dims&() const { return sizes_; }
  // This shape with one size replaced.
  Shape with(int64_t dimension, int64_t size) const;
  // The dimension counted from the front. `op` is named if there is none such.
  int place_of(int64_t dimension, const char* op = "size") const;
  std::string str() const { return sizes_.str(); }

  bool operator==(const Shape&) const = default;

 private:
  Dims sizes_;
  int64_t count_ = 1;
};

}  // namespace ringlet
