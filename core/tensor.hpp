// A cheap handle to an array on the process's device. Copies of a handle share the array.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <ringlet/core/shape.hpp>

namespace ringlet {

// Arithmetic is on f32. The others hold labels and ids, pixels, and counters.
enum class DType { f32, i32, u8, i64 };

size_t size_of(DType dtype);
const char* name_of(DType dtype);

struct TensorState;

// Shapes are PyTorch's, and so is the order of elements in `from`, `assign` and `values`.
// In memory a tensor is dense and row-major, except that a four-dimensional one is channels-last:
// [n, c, h, w] lies as [n, h, w, c].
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
  int64_t size(int dimension) const { return shape()[dimension]; }
  int64_t count() const { return shape().count(); }
  DType dtype() const;
  size_t bytes() const { return static_cast<size_t>(count()) * size_of(dtype()); }

  // The device address, or null for an undefined tensor. It throws unless T is the element type.
  template <class T = float>
  T* data() const;
  void* raw_data() const;
  // Call this when a kernel of your own changes an existing tensor, so that a backward pass which needs the
  // old values can refuse. All of Ringlet's own writes do.
  void note_write() const;

  // These two wait for the device.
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
  TensorState& state() const;

 private:
  explicit Tensor(std::shared_ptr<TensorState> state) : state_(std::move(state)) {}

  std::shared_ptr<TensorState> state_;
};

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

}  // namespace ringlet
