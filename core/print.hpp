// A tensor as text, as in fmt::print("{}\n", x) or std::cout << x. It waits for the device.
#pragma once

#include <fmt/format.h>

#include <iosfwd>
#include <string>

#include <ringlet/core/tensor.hpp>

namespace ringlet {

// Its elements in nested brackets, then its type and shape. A large one shows only its edges.
std::string to_string(const Tensor& x);
std::ostream& operator<<(std::ostream& out, const Tensor& x);
std::ostream& operator<<(std::ostream& out, const Shape& shape);

}  // namespace ringlet

template <>
struct fmt::formatter<ringlet::Tensor> : formatter<string_view> {
  auto format(const ringlet::Tensor& x, format_context& context) const {
    return formatter<string_view>::format(ringlet::to_string(x), context);
  }
};

template <>
struct fmt::formatter<ringlet::Shape> : formatter<string_view> {
  auto format(const ringlet::Shape& shape, format_context& context) const {
    return formatter<string_view>::format(shape.str(), context);
  }
};
