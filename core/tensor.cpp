#include <ringlet/core/tensor.hpp>

#include <algorithm>
#include <type_traits>

#include <ringlet/core/autograd.hpp>
#include <ringlet/core/backend.hpp>
#include <ringlet/core/error.hpp>
#include <ringlet/core/tensor_state.hpp>

namespace ringlet {
namespace {

template <class T>
constexpr DType kDTypeOf = std::is_same_v<T, float>     ? DType::f32
                           : std::is_same_v<T, int32_t> ? DType::i32
                           : std::is_same_v<T, uint8_t> ? DType::u8
                                                        : DType::i64;

// [batch, rows, columns] to [batch, columns, rows]
template <class T>
std::vector<T> transposed(const std::vector<T>& values, int64_t batch, int64_t rows, int64_t columns) {
  std::vector<T> result(values.size());
  for (int64_t start = 0; start < batch * rows * columns; start += rows * columns) {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = 0; column < columns; ++column) {
        result[start + column * rows + row] = values[start + row * columns + column];
      }
    }
  }
  return result;
}

}  // namespace

size_t size_of(DType dtype) { return dtype == DType::u8 ? 1 : dtype == DType::i64 ? 8 : 4; }

const char* name_of(DType dtype) {
  constexpr const char* kNames[] = {"f32", "i32", "u8", "i64"};
  return kNames[static_cast<int>(dtype)];
}

Tensor Tensor::empty(const Shape& shape, DType dtype) {
  auto storage = std::make_shared<Storage>(static_cast<size_t>(shape.count()) * size_of(dtype));
  return Tensor(std::make_shared<TensorState>(std::move(storage), 0, shape, dtype, Share()));
}

Tensor Tensor::full(const Shape& shape, float value) {
  Tensor tensor = empty(shape);
  backend().fill(tensor.data(), tensor.count(), value);
  return tensor;
}

template <class T>
Tensor Tensor::from(const std::vector<T>& values, const Shape& shape) {
  Tensor tensor = empty(shape, kDTypeOf<T>);
  tensor.assign(values);
  return tensor;
}

TensorState& Tensor::state() const {
  if (!defined()) fail("an undefined tensor was used");
  return *state_;
}

const Shape& Tensor::shape() const { return state().shape; }
DType Tensor::dtype() const { return state().dtype; }

void* Tensor::raw_data() const {
  if (!defined()) return nullptr;
  require_unchanged(*state_);
  return state_->storage->data() + state_->offset;
}

void Tensor::note_write() const {
  state().storage->written_at = tick();
  state_->storage->bounds.reset();
}

template <class T>
T* Tensor::data() const {
  if (defined() && dtype() != kDTypeOf<T>) {
    fail("a tensor of {} {} was used as {}", name_of(dtype()), shape().str(), name_of(kDTypeOf<T>));
  }
  return static_cast<T*>(raw_data());
}

template <class T>
std::vector<T> Tensor::values() const {
  std::vector<T> stored(count());
  if (!stored.empty()) backend().download(stored.data(), data<T>(), bytes());
  if (shape().is_permuted()) return transposed(stored, size(0), size(2) * size(3), size(1));
  return stored;
}

float Tensor::item() const {
  if (count() != 1) fail("item: tensor {} is not a single number", shape().str());
  return values()[0];
}

template <class T>
void Tensor::assign(const std::vector<T>& values) const {
  if (std::ssize(values) != count()) fail("{} values do not fill shape {}", values.size(), shape().str());
  note_write();
  if (shape().is_permuted()) {
    backend().upload(data<T>(), transposed(values, size(0), size(1), size(2) * size(3)).data(), bytes());
  } else if (!values.empty()) {
    backend().upload(data<T>(), values.data(), bytes());
  }
  if constexpr (std::is_same_v<T, int32_t>) {
    if (values.empty() || !fills_its_storage(*this)) return;
    const auto [least, most] = std::ranges::minmax(values);
    state_->storage->bounds = {least, most};
  }
}

void Tensor::copy_from(const Tensor& source) const {
  if (source.shape() != shape() || source.dtype() != dtype()) {
    fail("copy_from: {} {} does not fit {} {}", name_of(source.dtype()), source.shape().str(),
         name_of(dtype()), shape().str());
  }
  const void* const from = source.raw_data();
  note_write();
  if (count() > 0 && raw_data() != from) backend().copy(raw_data(), from, bytes());
  if (fills_its_storage(*this) && fills_its_storage(source)) {
    state_->storage->bounds = source.state_->storage->bounds;
  }
}

Tensor Tensor::detach() const {
  const TensorState& own = state();
  return Tensor(std::make_shared<TensorState>(own.storage, own.offset, own.shape, own.dtype, own.share));
}

Tensor Tensor::view(int64_t offset, const Shape& shape) const {
  if (offset < 0 || offset > count() - shape.count()) {
    fail("view: {} from element {} does not fit in {}", shape.str(), offset, this->shape().str());
  }
  Tensor part = detach();
  part.state_->offset += offset * size_of(dtype());
  part.state_->shape = shape;
  if (!requires_grad()) return part;
  record("view", part, {*this}, [whole = *this, offset](const Tensor& dpart) {
    add_gradient(whole, [&](const Tensor& dwhole) {
      backend().fill(dwhole.data(), dwhole.count(), 0);
      dwhole.view(offset, dpart.shape()).copy_from(dpart);
    });
  });
  return part;
}

Tensor Tensor::clone() const {
  Tensor copy = empty(shape(), dtype());
  copy.copy_from(*this);
  record("clone", copy, {*this}, [source = *this](const Tensor& dcopy) { add_gradient(source, dcopy); });
  return copy;
}

#define RINGLET_ELEMENT_TYPE(T)                                      \
  template Tensor Tensor::from(const std::vector<T>&, const Shape&); \
  template std::add_pointer_t<T> Tensor::data<T>() const;            \
  template std::vector<T> Tensor::values() const;                    \
  template void Tensor::assign(const std::vector<T>&) const;
RINGLET_ELEMENT_TYPE(float)
RINGLET_ELEMENT_TYPE(int32_t)
RINGLET_ELEMENT_TYPE(uint8_t)
RINGLET_ELEMENT_TYPE(int64_t)

}  // namespace ringlet
