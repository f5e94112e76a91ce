#include <ringlet/core/autograd.hpp>

#include <algorithm>
#include <utility>

#include <ringlet/core/backend.hpp>
#include <ringlet/core/error.hpp>
#include <ringlet/core/profile.hpp>
#include <ringlet/core/tensor_state.hpp>

namespace ringlet {
namespace {

bool recording = true;
uint64_t next_sequence = 0;

// One run of `Tensor::backward`.
class BackwardPass {
 public:
  explicit BackwardPass(const Tensor& root) : reached_{root} {}

  // If a closure threw, the counts must not leak into the next pass.
  ~BackwardPass() {
    for (const Tensor& tensor : reached_) {
      if (tensor.defined()) tensor.state().pending_uses = 0;
    }
  }

  void run(const Tensor& seed) {
    const Tensor root = reached_[0];
    discover();
    for (GradientObserver* observer : observers_) observer->backward_begins();
    add_gradient(root, seed);
    // A tensor is made after its inputs, so in this order its gradient is complete when its turn comes.
    for (Tensor& tensor : reached_) {
      if (tensor.state().node == nullptr) break;
      pass_through(tensor.state());
      tensor = {};
    }
    for (GradientObserver* observer : observers_) observer->backward_ends();
  }

 private:
  // Counts the uses of everything that the root depends on, and sorts it: newest first, leaves last.
  void discover() {
    for (size_t next = 0; next < reached_.size(); ++next) {
      const TensorState& state = reached_[next].state();
      if (state.observer != nullptr && std::ranges::count(observers_, state.observer) == 0) {
        observers_.push_back(state.observer);
      }
      if (state.node == nullptr) continue;
      if (!state.node->backward) {
        fail("backward: an earlier backward pass has freed the graph behind {}; detach its result",
             state.node->op);
      }
      for (const Tensor& input : state.node->inputs) {
        if (input.state().pending_uses++ == 0) reached_.push_back(input);
      }
    }
    std::ranges::sort(observers_, {}, &GradientObserver::sequence);
    std::ranges::sort(reached_, std::greater(), [](const Tensor& tensor) {
      return tensor.state().node != nullptr ? tensor.state().node->sequence : 0;
    });
  }

  // Runs one node, then frees its gradient and whatever its closure kept.
  static void pass_through(TensorState& result) {
    Node& node = *result.node;
    if (std::exchange(result.has_grad, false)) {
      const Span span(node.op, Phase::backward);
      node.backward(std::exchange(result.grad, {}));
    }
    node.backward = nullptr;
    for (const Tensor& input : std::exchange(node.inputs, {})) {
      TensorState& state = input.state();
      if (--state.pending_uses == 0 && state.observer != nullptr) state.observer->gradient_ready();
    }
  }

  std::vector<Tensor> reached_;
  std::vector<GradientObserver*> observers_;
};

void add_into(const Tensor& sum, const Tensor& a, const Tensor& b) {
  backend().arithmetic(Arithmetic::add, a.data(), b.data(), sum.data(), sum.count());
}

}  // namespace

GradientObserver::GradientObserver() : sequence(++next_sequence) {}

// Nodes are freed from a list, since freeing a long chain by recursion would overflow the stack.
TensorState::~TensorState() {
  static std::vector<std::unique_ptr<Node>>* orphans = nullptr;
  if (node == nullptr || node->inputs.empty()) return;
  if (orphans != nullptr) {
    orphans->push_back(std::move(node));
    return;
  }
  std::vector<std::unique_ptr<Node>> list;
  orphans = &list;
  node.reset();
  while (!list.empty()) {
    const std::unique_ptr<Node> last = std::move(list.back());
    list.pop_back();
  }
  orphans = nullptr;
}

NoGrad::NoGrad() : was_recording_(std::exchange(recording, false)) {}
NoGrad::~NoGrad() { recording = was_recording_; }

bool needs_backward(std::initializer_list<Tensor> inputs) {
  return recording && std::ranges::any_of(inputs, &Tensor::requires_grad);
}

void record(const char* op, const Tensor& result, std::initializer_list<Tensor> inputs,
            std::function<void(const Tensor&)> backward) {
  if (!needs_backward(inputs)) return;
  if (std::ranges::any_of(inputs, [&](const Tensor& input) { return input.is(result); })) {
    fail("record: the result of {} is one of its inputs; use detach() to make it a tensor of its own", op);
  }
  auto node = std::make_unique<Node>(Node{op, ++next_sequence, {}, std::move(backward)});
  node->inputs.reserve(inputs.size());
  std::ranges::copy_if(inputs, std::back_inserter(node->inputs), &Tensor::requires_grad);
  result.state().requires_grad = true;
  result.state().node = std::move(node);
}

void add_gradient(const Tensor& input, const std::function<void(const Tensor&)>& write) {
  if (!input.requires_grad()) return;
  TensorState& state = input.state();
  const Tensor destination = state.packed && !state.has_grad ? state.grad : Tensor::empty(input.shape());
  write(destination);
  if (state.has_grad) add_into(state.packed ? state.grad : destination, state.grad, destination);
  if (!state.packed) state.grad = destination;
  state.has_grad = true;
}

void add_gradient(const Tensor& input, const Tensor& gradient) {
  if (!input.requires_grad()) return;
  if (gradient.shape() != input.shape()) {
    fail("add_gradient: gradient {} does not fit tensor {}", gradient.shape().str(), input.shape().str());
  }
  TensorState& state = input.state();
  if (state.has_grad) {
    // Outside a flat buffer, other tensors may share the old gradient.
    const Tensor sum = state.packed ? state.grad : Tensor::empty(input.shape());
    add_into(sum, state.grad, gradient);
    state.grad = sum;
  } else if (state.packed) {
    state.grad.copy_from(gradient);
  } else {
    state.grad = gradient.detach();
    state.grad.state().is_seed = gradient.state().is_seed;
  }
  state.has_grad = true;
}

void* current_stream() { return backend().compute_stream().handle(); }

bool Tensor::requires_grad() const { return defined() && state_->requires_grad; }

const Tensor& Tensor::set_requires_grad(bool wanted) const {
  if (state().node != nullptr) fail("set_requires_grad: this tensor is the result of {}", state_->node->op);
  if (wanted && dtype() != DType::f32) fail("set_requires_grad: {} has no gradients", name_of(dtype()));
  state_->requires_grad = wanted;
  return *this;
}

Tensor Tensor::grad() const { return state().has_grad ? state_->grad : Tensor(); }
void Tensor::clear_grad() const { state().has_grad = false; }

void Tensor::backward() const {
  if (count() != 1) fail("backward: tensor {} is not a scalar", shape().str());
  if (!requires_grad()) fail("backward: this tensor depends on no trainable tensor");
  const NoGrad no_grad;
  const Tensor seed = full(shape(), 1);
  seed.state().is_seed = true;
  BackwardPass(*this).run(seed);
}

}  // namespace ringlet
