#include <ringlet/core/map.hpp>

#include <algorithm>

#include <ringlet/core/backend.hpp>
#include <ringlet/core/error.hpp>
#include <ringlet/core/layout.hpp>

namespace ringlet {
namespace {

// Along the dimension that is `from_end` places before the end. A stretched operand stays where it is.
int64_t stride_of(const Tensor& x, int from_end) {
  const int dim = x.defined() ? x.shape().rank() - from_end : -1;
  return dim >= 0 && x.shape().sizes()[dim] > 1 ? x.strides()[dim] : 0;
}

Strided strided(const Operand& x) {
  return x.tensor.defined() ? Strided{address_of(x.tensor), x.tensor.dtype()} : Strided::constant(x.number);
}

}  // namespace

Shape broadcast(const char* op, const Shape& a, const Shape& b) {
  const bool a_is_longer = a.rank() >= b.rank();
  Dims sizes = a_is_longer ? a : b;
  const Dims& shorter = a_is_longer ? b : a;
  for (int dim = 0; dim < shorter.size(); ++dim) {
    int64_t& size = sizes[sizes.size() - shorter.size() + dim];
    if (size == 1) size = shorter[dim];
    if (shorter[dim] != 1 && shorter[dim] != size)
      fail("{}: shapes {} and {} do not broadcast", op, a.str(), b.str());
  }
  return Shape(sizes);
}

// It walks `out` in the order of its memory, and joins the dimensions that every operand crosses in one
// stride. So tensors that lie alike are one long row to the kernel, whatever their shape.
void map_into(const Tensor& out, Formula formula, const Operand& a, const Operand& b, const Operand& c) {
  if (out.count() == 0) return;
  Map args{.formula = formula,
           .on_integers = is_exact(formula) && a.is_integer && b.is_integer && c.is_integer,
           .arrays = {{address_of(out), out.dtype()}, strided(a), strided(b), strided(c)}};
  const Tensor* const tensors[] = {&out, &a.tensor, &b.tensor, &c.tensor};
  const Dims order = order_of(out);
  for (int i = order.size() - 1; i >= 0; --i) {
    const int64_t size = out.size(order[i]);
    if (size == 1) continue;
    const int last = args.rank - 1;
    bool joins = last >= 0;
    for (int k = 0; k < Map::kArrays; ++k) {
      int64_t* strides = args.arrays[k].strides;
      strides[args.rank] = stride_of(*tensors[k], order.size() - static_cast<int>(order[i]));
      joins = joins && strides[args.rank] == strides[last] * args.sizes[last];
    }
    args.sizes[joins ? last : args.rank++] *= size;
  }
  args.rank = std::max(args.rank, 1);
  backend().map(args);
}

Tensor mapped(const char* op, DType dtype, Formula formula, const Operand& a, const Operand& b,
              const Operand& c) {
  Shape shape;
  for (const Operand* x : {&a, &b, &c}) {
    if (x->tensor.defined()) shape = broadcast(op, shape, x->tensor.shape());
  }
  Dims order = default_order(shape.rank());
  for (const Operand* x : {&c, &b, &a}) {
    const Tensor& model = x->tensor;
    if (model.defined() && model.shape() == shape && !repeats_elements(model)) order = order_of(model);
  }
  Tensor out = empty_in(order, shape, dtype);
  map_into(out, formula, a, b, c);
  return out;
}

}  // namespace ringlet
