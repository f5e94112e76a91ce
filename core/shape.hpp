// A tensor's dimensions, in PyTorch's order.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

namespace ringlet {

class Shape {
 public:
  static constexpr int kMaxRank = 4;

  Shape() = default;  // a scalar
  Shape(std::initializer_list<int64_t> sizes) : Shape(std::span(sizes.begin(), sizes.size())) {}
  explicit Shape(std::span<const int64_t> sizes);

  int rank() const { return rank_; }
  // A negative dimension counts from the end.
  int64_t operator[](int dimension) const;
  int64_t count() const { return count_; }
  std::span<const int64_t> sizes() const { return {sizes_.data(), static_cast<size_t>(rank_)}; }
  // This shape with one size replaced.
  Shape with(int dimension, int64_t size) const;
  // Whether a tensor of this shape lies in memory in another order than its logical one (see Tensor).
  bool is_permuted() const { return rank_ == 4 && sizes_[1] > 1 && sizes_[2] * sizes_[3] > 1; }
  // As in "[32, 784]".
  std::string str() const;

  bool operator==(const Shape&) const = default;

 private:
  size_t place_of(int dimension) const;

  std::array<int64_t, kMaxRank> sizes_{};
  int rank_ = 0;
  int64_t count_ = 1;
};

}  // namespace ringlet
