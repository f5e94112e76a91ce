// What lies behind a Tensor handle. Only the engine, the optimizers and the reducer look here.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <ringlet/core/batch_scope.hpp>
#include <ringlet/core/storage.hpp>
#include <ringlet/core/tensor.hpp>

namespace ringlet {

class FlatBuffers;
class ProcessGroup;

// How a tensor was computed.
struct Node {
  const char* op;
  uint64_t recorded_at;                         // a tick
  std::function<void(const Tensor&)> backward;  // empty once it has run
  std::vector<Tensor> inputs;                   // those that need a gradient
  std::vector<const TensorState*> constants;    // the others, which get none even if they thaw meanwhile
  int ranks = 0;                                // of the widest observer behind it; 0 without one
  ProcessGroup* group = nullptr;                // of that observer
  bool is_part = false;                         // of a sum over the job (see share.hpp)
};

// Follows the backward passes that reach its parameters. This hook is all that data parallelism needs.
class GradientObserver {
 public:
  explicit GradientObserver(int rank_count, ProcessGroup* of = nullptr) : ranks(rank_count), group(of) {}
  virtual ~GradientObserver() = default;

  // Each parameter's `pending_uses` says by now whether this pass will reach it.
  virtual void backward_begins() = 0;
  // One of the parameters has had its last contribution.
  virtual void gradient_ready() = 0;
  virtual void backward_ends() = 0;

  const int ranks;  // whose gradients it adds up
  ProcessGroup* const group;
  // Observers are told in the order in which they were made, which is the same on every rank.
  const uint64_t made_at = tick();
};

// What a tensor shares with its `detach()`.
struct Elements {
  std::shared_ptr<Storage> storage;
  int64_t offset;  // in bytes
  Shape shape;
  Dims strides;
  DType dtype;
  bool is_contiguous;
  // A view must go on sharing its memory. An op's result only lies as suited the op, and moves into the
  // default layout if `data` asks for that.
  bool is_view = false;
  Share share;  // of the batch that it was computed from
};

struct TensorState : Elements {
  explicit TensorState(Elements&& elements) : Elements(std::move(elements)) {}
  ~TensorState();

  bool requires_grad = false;
  std::unique_ptr<Node> node;  // null for a leaf
  Tensor grad;
  bool has_grad = false;  // false: `grad` holds nothing yet, so the first contribution overwrites it
  bool is_one = false;    // the 1 that starts a backward pass, by which nothing need be multiplied
  int pending_uses = 0;   // during a backward pass: the nodes that have yet to contribute

  std::string name;                         // of a parameter under DataParallel, for traces
  std::shared_ptr<const FlatBuffers> home;  // where a parameter and its gradient lie, if anywhere
  int64_t place = 0;                        // in `home`
  GradientObserver* observer = nullptr;
};

inline bool fills_its_storage(const Tensor& tensor) {
  return tensor.is_contiguous() && tensor.bytes() == tensor.state().storage->bytes();
}

// False under NoGrad and during a backward pass.
bool& is_recording();
// During a backward pass: hands `result`'s gradient, if it has one, to its closure, and frees both.
void run_closure(TensorState& result);
// Moves the elements into new memory, in the default layout.
void separate(const Tensor& tensor, std::optional<DType> dtype = {});

// Whether a gradient may be overwritten: it is dense, and no other tensor shares its memory.
bool is_reusable(const Tensor& gradient);

// Throws if a backward closure is running, and `tensor` was written after the closure was recorded.
void require_unchanged(const TensorState& tensor);

}  // namespace ringlet
