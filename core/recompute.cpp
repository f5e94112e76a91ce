// One node stands in for all that the pass recorded. Its inputs are every older tensor that the pass used,
// parameters included, so their buckets wait for it. Its closure records the pass again and runs those nodes
// in their usual order, so each gradient is the same sum in the same order.
#include <ringlet/core/recompute.hpp>

#include <algorithm>
#include <set>
#include <utility>

#include <ringlet/core/autograd.hpp>
#include <ringlet/core/error.hpp>
#include <ringlet/core/random.hpp>
#include <ringlet/core/tensor_state.hpp>

namespace ringlet {
namespace {

// Gives a variable a value for as long as it lives.
template <class T>
struct Override {
  Override(T& variable, T value) : place(variable), before(std::exchange(variable, std::move(value))) {}
  ~Override() { place = std::move(before); }
  Override(const Override&) = delete;
  Override& operator=(const Override&) = delete;

  T& place;
  T before;
};

// What a result depends on, as far back as a tick.
struct Subgraph {
  Subgraph(const Tensor& result, uint64_t since) {
    std::set<const TensorState*> seen;
    const auto reach = [&](const Tensor& tensor) {
      const Node* node = tensor.state().node.get();
      if (!seen.insert(&tensor.state()).second) return;
      (node != nullptr && node->recorded_at > since ? inside : inputs).push_back(tensor);
    };
    reach(result);
    for (size_t next = 0; next < inside.size(); ++next) {
      std::ranges::for_each(inside[next].state().node->inputs, reach);
    }
    std::ranges::sort(inside, std::greater(), [](const Tensor& x) { return x.state().node->recorded_at; });
  }

  std::vector<Tensor> inside;  // newest first
  std::vector<Tensor> inputs;
};

struct Snapshot {
  Tensor buffer, values;
};

// Puts each snapshot's values into its buffer, and keeps those that were there.
void swap_values(std::vector<Snapshot>& snapshots) {
  const NoGrad no_grad;
  for (auto& [buffer, values] : snapshots) buffer.copy_from(std::exchange(values, buffer.clone()));
}

// All that a run of the pass depends on.
struct Replay {
  Tensor forward() const {
    const BatchScope scope(share, next_draw.keys, next_draw.number);
    const Override random(default_random(), noise);
    const Override records(is_recording(), true);
    return pass(x);
  }

  void backward(const Tensor& gradient) {
    swap_values(snapshots);
    const uint64_t start = tick();
    Tensor result = forward();
    Subgraph graph(result, start);
    add_gradient(std::exchange(result, {}), gradient);

    // What has thawed since the first run gets no gradient.
    std::erase_if(graph.inputs, [&](const Tensor& input) { return inputs.contains(&input.state()); });
    if (std::ranges::any_of(graph.inputs,
                            [](const Tensor& input) { return input.state().node != nullptr; })) {
      fail("backward: a module that recomputes now uses another tensor than in the forward pass");
    }
    for (Tensor& tensor : graph.inside) {
      Node& node = *tensor.state().node;
      for (const Tensor& thawed : graph.inputs) node.constants.push_back(&thawed.state());
      run_closure(tensor.state());
      node.inputs.clear();
      tensor = {};
    }
    swap_values(snapshots);
  }

  std::function<Tensor(const Tensor&)> pass;
  Tensor x;
  Share share = BatchScope::share();
  BatchScope::Draw next_draw = BatchScope::next_draw();
  Random noise = default_random();
  std::vector<Snapshot> snapshots;
  std::set<const TensorState*> inputs;
};

}  // namespace

Tensor recompute(const std::function<Tensor(const Tensor&)>& pass, const Tensor& x,
                 const std::vector<NamedTensor>& buffers) {
  if (!is_recording()) return pass(x);
  Replay replay{.pass = pass, .x = x};
  for (const auto& [name, buffer] : buffers) replay.snapshots.push_back({buffer, buffer.detach().clone()});

  // Recording this run is how its inputs are found. Its graph goes when the function returns.
  const uint64_t start = tick();
  Tensor recorded = pass(x);
  Subgraph graph(recorded, start);
  if (graph.inside.empty()) return recorded;
  std::erase_if(replay.snapshots,
                [&](const Snapshot& each) { return each.buffer.state().storage->written_at < start; });
  for (const Tensor& input : graph.inputs) replay.inputs.insert(&input.state());

  const Node& last = *recorded.state().node;
  Tensor result = recorded.detach();
  result.state().share = recorded.state().share;
  result.state().requires_grad = true;
  result.state().node = std::make_unique<Node>(
      Node{.op = "recompute",
           .recorded_at = tick(),
           .backward = [replay = std::move(replay)](const Tensor& dy) mutable { replay.backward(dy); },
           .inputs = std::move(graph.inputs),
           .ranks = last.ranks,
           .group = last.group,
           .is_part = last.is_part});
  return result;
}

}  // namespace ringlet
