#include <ringlet/core/share.hpp>

#include <algorithm>

#include <ringlet/core/autograd.hpp>
#include <ringlet/core/ops.hpp>
#include <ringlet/core/tensor_state.hpp>

namespace ringlet {
namespace {

int ranks_behind(const Tensor& x) {
  const TensorState& state = x.state();
  if (state.node != nullptr) return state.node->ranks;
  return state.observer != nullptr ? state.observer->ranks : 0;
}

// `x` as a loss of `other`'s batch, which is the larger. Its gradient makes up for that.
Tensor reweighed(const Tensor& x, const Tensor& other, float ratio) {
  Tensor y = x.detach();
  record("reweigh", y, {x}, [x, ratio](const Tensor& dy) { add_gradient(x, dy * ratio); });
  y.state().share = other.state().share;
  return y;
}

}  // namespace

bool is_part(const Tensor& x) { return x.state().node != nullptr && x.state().node->is_part; }

ProcessGroup* group_behind(const Tensor& x) {
  if (ranks_behind(x) < 2) return nullptr;
  return x.state().node != nullptr ? x.state().node->group : x.state().observer->group;
}

float weight_of(const Tensor& loss, int ranks) {
  if (ranks == 0 || is_part(loss)) return 1;
  // A loss on made-up inputs, such as a generator's noise, belongs to the batch in hand.
  const Share share = loss.state().share.known() ? loss.state().share : BatchScope::share();
  return share.ranks == ranks ? share.fraction : 1 / static_cast<float>(ranks);
}

float weight_of(const Tensor& loss) { return weight_of(loss, ranks_behind(loss)); }

void mark_as_part(const Tensor& loss) {
  if (loss.state().node != nullptr) loss.state().node->is_part = true;
}

void inherit_share(const Tensor& result, const Tensor& input) {
  TensorState& state = result.state();
  // A constant may stem from an earlier batch, so an input with a gradient knows better.
  if (input.state().share.known() && (!state.share.known() || input.requires_grad())) {
    state.share = input.state().share;
  }
  if (state.node == nullptr || !input.requires_grad()) return;
  if (ranks_behind(input) > state.node->ranks) {
    state.node->ranks = ranks_behind(input);
    state.node->group = group_behind(input);
  }
  state.node->is_part = state.node->is_part || is_part(input);
}

std::pair<Tensor, Tensor> on_one_weight(const Tensor& a, const Tensor& b) {
  if (!needs_backward({a}) || !needs_backward({b})) return {a, b};
  const bool are_losses = (a.shape().rank() == 0 && b.shape().rank() == 0) || is_part(a) || is_part(b);
  if (!are_losses) return {a, b};
  const int ranks = std::max(ranks_behind(a), ranks_behind(b));
  const float of_a = weight_of(a, ranks), of_b = weight_of(b, ranks);
  if (of_a == of_b) return {a, b};
  if (is_part(a)) return {a, b * of_b};
  if (is_part(b)) return {a * of_a, b};
  if (of_a > of_b) return {a, reweighed(b, a, of_b / of_a)};
  return {reweighed(a, b, of_a / of_b), b};
}

}  // namespace ringlet
