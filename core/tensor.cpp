#include <ringlet/core/tensor.hpp>

#include <algorithm>
#include <type_traits>

#include <ringlet/core/autograd.hpp>
#include <ringlet/core/backend.hpp>
#include <ringlet/core/error.hpp>
#include <ringlet/core/layout.hpp>
#include <ringlet/core/map.hpp>
#include <ringlet/core/tensor_state.hpp>

namespace ringlet {
namespace {

template <class T>
constexpr DType kDTypeOf = std::is_same_v<T, float>     ? DType::f32
                           : std::is_same_v<T, int32_t> ? DType::i32
                           : std::is_same_v<T, uint8_t> ? DType::u8
                                                        : DType::i64;

bool are_alike(DType a, DType b) { return a == b || (is_real(a) && is_real(b)); }

template <class T>
void require_type(const Tensor& x) {
  if (are_alike(x.dtype(), kDTypeOf<T>)) return;
  fail("a tensor of {} {} was used as {}", name_of(x.dtype()), x.shape().str(), name_of(kDTypeOf<T>));
}

void require_writable(const char* op, const Tensor& x) {
  if (repeats_elements(x))
    fail("{}: {} was expanded, so its elements share memory; clone it", op, x.shape().str());
}

}  // namespace

const char* name_of(DType dtype) {
  constexpr const char* kNames[] = {"f32", "i32", "u8", "i64", "bf16"};
  return kNames[static_cast<int>(dtype)];
}

Tensor Tensor::empty(const Shape& shape, DType dtype) {
  return empty_in(default_order(shape.rank()), shape, dtype);
}

Tensor Tensor::full(const Shape& shape, float value) {
  Tensor tensor = empty(shape);
  backend().fill(reals_of(tensor), tensor.count(), value);
  return tensor;
}

template <class T>
Tensor Tensor::from(const std::vector<T>& values, const Shape& shape) {
  Tensor tensor = empty(shape, kDTypeOf<T>);
  tensor.assign(values);
  return tensor;
}

TensorState& Tensor::fail_as_undefined() { fail("an undefined tensor was used"); }

const Shape& Tensor::shape() const { return state().shape; }
DType Tensor::dtype() const { return state().dtype; }
const Dims& Tensor::strides() const { return state().strides; }
bool Tensor::is_contiguous() const { return state().is_contiguous; }

void separate(const Tensor& tensor, std::optional<DType> dtype) {
  const Tensor copy = Tensor::empty(tensor.shape(), dtype.value_or(tensor.dtype()));
  copy.copy_from(tensor);
  copy.state().share = tensor.state().share;
  static_cast<Elements&>(tensor.state()) = copy.state();
}

void* Tensor::raw_data() const {
  void* const address = plain_address_of(*this);
  if (defined()) state_->storage->is_lent = true;
  return address;
}

void Tensor::note_write() const {
  state().storage->written_at = tick();
  state_->storage->bounds.reset();
}

template <class T>
T* Tensor::data() const {
  if (defined()) require_type<T>(*this);
  if (defined() && dtype() == DType::bf16) {
    if (state_->is_view) plain_address_of(*this);  // which refuses the same views in either precision
    separate(*this, DType::f32);
  }
  return static_cast<T*>(raw_data());
}

template <class T>
std::vector<T> Tensor::values() const {
  std::vector<T> stored(count());
  if (stored.empty()) return stored;
  require_type<T>(*this);
  if (dtype() == DType::bf16) return mapped("values", DType::f32, Formula::copy, *this).values<T>();
  backend().download(stored.data(), address_of(dense_in(row_major(shape().rank()), *this)), bytes());
  return stored;
}

float Tensor::item() const {
  if (count() != 1) fail("item: tensor {} is not a single number", shape().str());
  return (dtype() == DType::f32 ? *this : mapped("item", DType::f32, Formula::copy, *this)).values()[0];
}

template <class T>
void Tensor::assign(const std::vector<T>& values) const {
  if (std::ssize(values) != count()) fail("{} values do not fill shape {}", values.size(), shape().str());
  require_writable("assign", *this);
  note_write();
  if (values.empty()) return;
  require_type<T>(*this);
  const Dims order = row_major(shape().rank());
  const bool fits = lies_in(order, *this) && dtype() == kDTypeOf<T>;
  const Tensor landing = fits ? *this : empty_in(order, shape(), kDTypeOf<T>);
  backend().upload(address_of(landing), values.data(), landing.bytes());
  if (!landing.is(*this)) copy_from(landing);
  if constexpr (std::is_same_v<T, int32_t>) {
    if (!fills_its_storage(*this)) return;
    const auto [least, most] = std::ranges::minmax(values);
    state_->storage->bounds = {least, most};
  }
}

void Tensor::copy_from(const Tensor& source) const {
  if (source.shape() != shape() || !are_alike(source.dtype(), dtype())) {
    fail("copy_from: {} {} does not fit {} {}", name_of(source.dtype()), source.shape().str(),
         name_of(dtype()), shape().str());
  }
  require_writable("copy_from", *this);
  if (state_->storage == source.state_->storage)
    return copy_from(source.detach().clone());  // they may overlap
  note_write();
  if (is_contiguous() && source.is_contiguous() && source.dtype() == dtype()) {
    backend().copy(address_of(*this), address_of(source), bytes());
  } else {
    map_into(*this, Formula::copy, source);
  }
  if (fills_its_storage(*this) && fills_its_storage(source)) {
    state_->storage->bounds = source.state_->storage->bounds;
  }
}

Tensor Tensor::detach() const { return Tensor(std::make_shared<TensorState>(Elements(state()))); }

Tensor Tensor::view(int64_t offset, const Shape& shape) const {
  if (offset < 0 || offset > count() - shape.count()) {
    fail("view: {} from element {} does not fit in {}", shape.str(), offset, this->shape().str());
  }
  if (!is_contiguous()) plain_address_of(*this);
  Tensor part = restrided(*this, shape, dense_strides(shape, default_order(shape.rank())), offset);
  if (!requires_grad()) return part;
  record("view", part, {*this}, [whole = *this, offset](const Tensor& dpart) {
    add_gradient(whole, [&](const Tensor& dwhole) {
      backend().fill(reals_of(dwhole), dwhole.count(), 0);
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
