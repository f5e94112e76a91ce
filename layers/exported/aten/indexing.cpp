// Reading by tensors of indices, and writing, which here gives a new tensor.
#include <ringlet/layers/exported/operators.hpp>

#include <ringlet/core/ops/common.hpp>
#include <ringlet/core/tensor_state.hpp>

namespace ringlet::exported::aten {

// The indexed dimensions go first and become one, which a single index_select then serves.
Tensor index(const Tensor& x, const std::vector<Tensor>& indices) {
  Dims order;
  Tensor places;
  for (int dim = 0; dim < std::ssize(indices); ++dim) {
    const Tensor& given = indices[dim];
    if (!given.defined()) continue;
    if (given.dtype() == DType::u8) fail("a mask as an index gives a size that depends on the data");
    const Tensor from_front = where(given < 0, given + x.size(dim), given);
    places = places.defined() ? multiply_add(places, x.size(dim), from_front) : from_front;
    order.push_back(dim);
  }
  const int indexed = order.size();
  if (indexed == 0) fail("it has no index");
  // As in NumPy, the picks stay in place if the indexed dimensions are neighbours.
  const int home = order[indexed - 1] - order[0] == indexed - 1 ? static_cast<int>(order[0]) : 0;
  Dims sizes;
  for (int dim = 0, others = 0; dim < x.shape().rank(); ++dim) {
    if (dim < std::ssize(indices) && indices[dim].defined()) continue;
    order.insert(others < home ? others : order.size(), dim);
    sizes.push_back(x.size(dim));
    ++others;
  }
  for (int dim = 0; dim < places.shape().rank(); ++dim) sizes.insert(home + dim, places.size(dim));
  const Tensor joined = flatten(permute(x, order), home, home + indexed - 1);
  return reshape(index_select(joined, home, reshape(places, -1)), sizes);
}

Tensor index_put(const Call& c) {
  const std::vector<Tensor> indices = c.tensors("indices");
  const Tensor x = c.self(), value = c.tensor("values");
  if (c.flag("accumulate") || indices.size() != 1 || indices[0].dtype() != DType::u8 || value.count() != 1)
    fail("of its forms, only x[mask] = number is supported");
  Tensor chosen = indices[0];
  while (chosen.shape().rank() < x.shape().rank()) chosen = unsqueeze(chosen, -1);
  return where(chosen, reshape(value, {}), x);
}

Tensor embedding(const Call& c) {
  if (c.flag("scale_grad_by_freq")) fail("scale_grad_by_freq is not supported");
  const Tensor ids = c.tensor("indices"),
               rows = ringlet::embedding(c.ignoring("sparse").tensor("weight"), ids);
  const int64_t padding = c.integer("padding_idx", -1);
  return padding < 0 ? rows : where(unsqueeze(ids == padding, -1), rows.detach(), rows);
}

// The view's own operator says which elements are meant. Applied to a tensor of marks, it lets each of them
// be marked with its place in what is written.
Tensor write_to_part(const Call& c) {
  const Tensor whole = c.self(), written = c.tensor("written");
  const Tensor marks = to(full(whole.shape(), -1), DType::i32);
  Call on_marks = c;
  on_marks.replace_self(marks);
  const Operator* view = find_operator(on_marks.text("view"));
  const Value views = view->run(on_marks);
  const int64_t which = on_marks.integer("part");
  const Tensor part = *(views.as<Value::List>() ? views.as<Value::List>()->at(which) : views).as<Tensor>();
  if (part.state().storage != marks.state().storage) fail("a write through its result is not supported");
  if (written.count() == 0) return c.self();

  part.copy_from(reshape(arange(written.count()), written.shape()));
  const Tensor picked = index_select(reshape(written, -1), 0, reshape(maximum(marks, 0), -1));
  return where(marks < 0, whole, reshape(picked, whole.shape()));
}

Tensor with_gradient_to(const Tensor& x, const Tensor& values) {
  check_fits("write", "value", values, x.shape(), x);
  Tensor y = values.detach();
  record("write", y, {x}, [x](const Tensor& dy) { add_gradient(x, dy); });
  return y;
}

}  // namespace ringlet::exported::aten
