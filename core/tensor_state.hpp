// What lies behind a Tensor handle. Only the engine, the optimizers and the reducer look here.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include <ringlet/core/tensor.hpp>

namespace ringlet {

// How a tensor was computed.
struct Node {
  const char* op;
  uint64_t sequence;                            // later nodes have larger numbers
  std::vector<Tensor> inputs;                   // those that need a gradient
  std::function<void(const Tensor&)> backward;  // empty once it has run
};

// Follows the backward passes that reach its parameters. This hook is all that data parallelism needs.
class GradientObserver {
 public:
  GradientObserver();
  virtual ~GradientObserver() = default;

  // Each parameter's `pending_uses` says by now whether this pass will reach it.
  virtual void backward_begins() = 0;
  // One of the parameters has had its last contribution.
  virtual void gradient_ready() = 0;
  virtual void backward_ends() = 0;

  // Observers are told in the order in which they were made, which is the same on every rank.
  const uint64_t sequence;
};

struct TensorState {
  TensorState(std::shared_ptr<std::byte> data, const Shape& sizes, DType type)
      : memory(std::move(data)), shape(sizes), dtype(type) {}
  ~TensorState();

  std::shared_ptr<std::byte> memory;  // points at the first element, and shares in the whole allocation
  Shape shape;
  DType dtype;

  bool requires_grad = false;
  std::unique_ptr<Node> node;  // null for a leaf
  Tensor grad;
  bool has_grad = false;  // false: `grad` holds nothing yet, so the first contribution overwrites it
  bool is_seed = false;   // the 1 that starts a backward pass, by which nothing need be multiplied
  int pending_uses = 0;   // during a backward pass: the nodes that have yet to contribute
  bool packed = false;    // `memory` and `grad` are slices of flat buffers
  Tensor grad_header;     // of a flat buffer's first parameter: the room before its gradient
  GradientObserver* observer = nullptr;
};

}  // namespace ringlet
