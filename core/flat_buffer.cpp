#include <ringlet/core/flat_buffer.hpp>

#include <ringlet/core/backend.hpp>
#include <ringlet/core/error.hpp>
#include <ringlet/core/tensor_state.hpp>

namespace ringlet {

void pack(const std::vector<Tensor>& parameters) {
  std::vector<Tensor> loose;
  int64_t total = 0;
  for (const Tensor& parameter : parameters) {
    if (parameter.state().node != nullptr) {
      fail("the result of {} is no parameter", parameter.state().node->op);
    }
    if (parameter.state().packed) continue;
    loose.push_back(parameter);
    total += padded(parameter.count());
  }
  if (loose.empty()) return;

  const Tensor values = Tensor::zeros({total});
  int64_t offset = 0;
  for (const Tensor& parameter : loose) {
    const Tensor slice = values.view(offset, parameter.shape());
    slice.copy_from(parameter);
    parameter.state().memory = slice.state().memory;
    offset += padded(parameter.count());
  }
  // The old copies go before the gradients come, so the model is never held three times.
  backend().trim();

  offset = padded(kTallySize + std::ssize(loose));
  const Tensor gradients = Tensor::zeros({offset + total});
  loose[0].state().grad_header = gradients.view(0, {offset});
  for (const Tensor& parameter : loose) {
    TensorState& state = parameter.state();
    const Tensor slice = gradients.view(offset, parameter.shape());
    if (state.has_grad) slice.copy_from(state.grad);
    state.grad = slice;
    state.packed = true;
    offset += padded(parameter.count());
  }
}

bool adjacent(const Tensor& first, const Tensor& second) {
  const auto& a = first.state().memory;
  const auto& b = second.state().memory;
  const bool same_buffer = !a.owner_before(b) && !b.owner_before(a);
  return same_buffer && first.data() + padded(first.count()) == second.data();
}

Tensor stretch(const Tensor& first, const Tensor& last) {
  Tensor whole = first.detach();
  whole.state().shape = {last.data() + last.count() - first.data()};
  return whole;
}

}  // namespace ringlet
