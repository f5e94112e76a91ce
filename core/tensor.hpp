// A cheap handle to an array on the process's device. Copies of a handle share the array.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include <ringlet/core/options.hpp>
#include <ringlet/core/shape.hpp>

namespace ringlet {

inline size_t size_of(DType dtype) { return std::array<size_t, 5>{4, 4, 1, 8, 2}[static_cast<int>(dtype)]; }
const char* name_of(DType dtype);

struct TensorState;

// Shapes are PyTorch's, and so is the order of elements in `from`, `assign` and `values`.
// The default layout in memory is dense and row-major, but channels-last for four dimensions: [n, c, h, w]
// lies as [n, h, w, c]. A view, such as a slice or a transpose, has other strides over the same memory.
class Tensor {
 public:
  Tensor() = default;  // undefined; it stands for an absent optional argument

  static Tensor empty(const Shape& shape, DType dtype = DType::f32);
  static Tensor full(const Shape& shape, float value);
  static Tensor zeros(const Shape& shape) { return full(shape, 0); }
  // T is float, int32_t, uint8_t or int64_t.
  template <class T = float>
  static Tensor from(const std::vector<T>& values, const Shape& shape);

  bool defined() const { return state_ != nullptr; }
  const Shape& shape() const;
  int64_t size(int64_t dimension) const { return shape()[dimension]; }
  int64_t count() const { return shape().count(); }
  DType dtype() const;
  size_t bytes() const { return static_cast<size_t>(count()) * size_of(dtype()); }

  // In elements.
  const Dims& strides() const;
  // Whether it has the default layout.
  bool is_contiguous() const;

  // The device address of the default layout, or null for an undefined tensor. A view that lies otherwise
  // throws, and so does a T that is not the element type. Asked for floats, a bf16 tensor becomes f32.
  template <class T = float>
  T* data() const;
  void* raw_data() const;
  // Call this when a kernel of your own changes an existing tensor, so that a backward pass which needs the
  // old values can refuse. All of Ringlet's own writes do.
  void note_write() const;

  // These two wait for the device. They and the next two take f32 and bf16 for each other.
  template <class T = float>
  std::vector<T> values() const;
  float item() const;

  // These two write in place, outside the autograd graph.
  template <class T = float>
  void assign(const std::vector<T>& values) const;
  void copy_from(const Tensor& source) const;

  // The same memory, outside the autograd graph.
  Tensor detach() const;
  // Part of the same memory, from element `offset` on in memory order. Gradients flow through both of these.
  Tensor view(int64_t offset, const Shape& shape) const;
  Tensor clone() const;

  // ---- Autograd
  bool requires_grad() const;
  const Tensor& set_requires_grad(bool wanted) const;
  // Undefined until a backward pass has reached this tensor, and again after `clear_grad`.
  Tensor grad() const;
  void clear_grad() const;
  // Adds the gradient of this scalar to every trainable tensor that it depends on, and frees the graph.
  void backward() const;

  bool is(const Tensor& other) const { return state_ == other.state_; }
  // For Ringlet's own use: the type is not part of the public interface.
  explicit Tensor(std::shared_ptr<TensorState> state) : state_(std::move(state)) {}
  TensorState& state() const { return defined() ? *state_ : fail_as_undefined(); }

 private:
  [[noreturn]] static TensorState& fail_as_undefined();

  std::shared_ptr<TensorState> state_;
};

// A tensor, or a number in its place.
struct Operand {
  Operand(Tensor x) : tensor(std::move(x)), is_integer(!is_real(tensor.dtype())) {}
  template <class Number>
    requires std::is_arithmetic_v<Number>
  Operand(Number x) : number(static_cast<double>(x)), is_integer(std::is_integral_v<Number>) {}

  Tensor tensor;
  double number = 0;
  bool is_integer;
};

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

}  // namespace ringlet
