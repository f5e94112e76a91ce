// A node's arguments as an operator sees them: by their names in PyTorch's schema, with its defaults.
#pragma once

#include <optional>

#include <ringlet/layers/exported/graph.hpp>
#include <ringlet/layers/functional.hpp>

namespace ringlet::exported {

// An argument of the wrong kind throws, and so does a missing one that has no default.
class Call {
 public:
  using Name = std::string_view;

  Call(const Graph& graph, const Node& node, const std::vector<Value>& slots, ProcessGroup* group)
      : graph_(graph), node_(node), slots_(slots), group_(group) {}

  bool has(Name name) const { return !value(name).is_none(); }
  const Value& value(Name name) const;
  // For an argument that cannot change the result.
  const Call& ignoring(Name name) const {
    value(name);
    return *this;
  }

  // The first argument, which some operators call `self` and others `input`.
  Tensor self() const;
  Tensor tensor(Name name) const;
  // Undefined if it is not given.
  Tensor optional(Name name) const { return has(name) ? tensor(name) : Tensor(); }
  // A None among them is undefined.
  std::vector<Tensor> tensors(Name name) const;
  Operand operand(Name name) const;

  // It fits an int, so that no product of two overflows.
  int64_t integer(Name name, std::optional<int64_t> usual = {}) const;
  // An end of a slice, which may be any number.
  int64_t bound(Name name, int64_t usual) const;
  double real(Name name, std::optional<double> usual = {}) const;
  float number(Name name, std::optional<double> usual = {}) const {
    return static_cast<float>(real(name, usual));
  }
  bool flag(Name name, bool usual = false) const { return integer(name, usual) != 0; }
  std::string text(Name name, const std::string& usual = "") const;
  // A single number is a list of one, and None an empty list.
  std::vector<int64_t> integers(Name name) const;
  std::vector<double> reals(Name name) const;
  Dims dims() const { return integers("dim"); }
  bool keepdim() const { return flag("keepdim"); }
  // For a window of one dimension, `across_rows` is the height.
  Pair pair(Name name, Pair usual, std::optional<int> across_rows = {}) const;

  const Recorded& recorded_self() const { return graph_[node_.subject()]; }
  const Recorded& recorded_result() const { return graph_[node_.outputs.at(0)]; }
  // Whose batch a BatchNorm spans, or null.
  ProcessGroup* group() const { return group_; }
  // From now on `self` gives `other`.
  void replace_self(Tensor other) { self_ = std::move(other); }

  // An argument that the operator never asked for would be ignored in silence, so this throws.
  void require_all_read() const;

 private:
  const Value* resolved(const Value* value) const;
  template <class Read>
  auto each_of(Name name, const Read& read) const;

  const Graph& graph_;
  const Node& node_;
  const std::vector<Value>& slots_;
  ProcessGroup* group_;
  Tensor self_;
  mutable uint64_t read_ = 0;  // a bit for each argument
};

}  // namespace ringlet::exported
