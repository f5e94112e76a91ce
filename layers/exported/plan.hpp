// A graph that is ready to run: a list of calls to the public ops, which autograd records like any others.
#pragma once

#include <ringlet/layers/exported/operators.hpp>

namespace ringlet::exported {

class Plan {
 public:
  // The graph has no writes, and its sources have their tensors. It is tried on one row, so that whatever is
  // wrong with it throws an InputError now. What depends on constants alone is computed in that trial, once.
  explicit Plan(Graph graph);

  Tensor run(const Tensor& x, ProcessGroup* group) const;
  const Graph& graph() const { return graph_; }

 private:
  struct Step {
    const Operator* op;
    std::vector<Slot> last_read;  // emptied after the step, so that only autograd keeps a tensor alive
  };

  void schedule();
  void try_and_fold();
  void run_step(size_t index, std::vector<Value>& slots, ProcessGroup* group) const;

  Graph graph_;
  std::vector<Step> steps_;   // one for each node
  std::vector<Value> known_;  // the slots before the first step
};

}  // namespace ringlet::exported
