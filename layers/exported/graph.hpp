// A PyTorch program as plain data: a list of operator calls, each of which reads and fills numbered slots.
#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include <ringlet/core/tensor.hpp>

namespace ringlet::exported {

enum class Slot : int {};

// An argument or a result. Booleans are integers, and a Slot stands for what it will hold.
struct Value {
  using List = std::vector<Value>;

  Value() = default;
  template <class T>
    requires(!std::is_same_v<T, Value>)
  Value(T given) : content(std::move(given)) {}
  Value(bool flag) : content(int64_t{flag}) {}
  Value(const std::vector<Tensor>& tensors) : content(List(tensors.begin(), tensors.end())) {}

  template <class T>
  const T* as() const {
    return std::get_if<T>(&content);
  }
  bool is_none() const { return content.index() == 0; }

  std::variant<std::monostate, int64_t, double, std::string, Tensor, Slot, List> content;
};

inline constexpr int64_t kVaries = -1;

// What PyTorch saw in a slot while it exported.
struct Recorded {
  bool is_tensor = false;
  std::vector<int64_t> sizes;    // kVaries where one follows the batch
  std::vector<int64_t> example;  // the sizes for the example input
  DType dtype = DType::f32;      // the nearest of ours
  bool is_mask = false, is_row_major = true;

  bool follows_batch() const { return std::ranges::count(sizes, kVaries) > 0; }
};

struct Node {
  std::string target;        // as the file spells it
  std::string op, overload;  // "add" and "Tensor", for torch.ops.aten.add_.Tensor too
  std::string module;        // that made the call, for messages
  bool in_place = false, no_grad = false;
  std::vector<std::pair<std::string, Value>> arguments;  // without those left at their defaults
  std::vector<Slot> outputs;

  // None if it is not given.
  const Value& argument(std::string_view name) const;
  void set(const std::string& name, Value value);
  // The slot of the first argument, on which views and in-place operators work.
  Slot subject() const;
  bool is_true(std::string_view flag) const;
  // As in "torch.ops.aten.sort.default in 'blocks.0' (Block)".
  std::string str() const;
};

// A tensor that the graph is given, beside its input.
struct Source {
  enum class Kind { parameter, buffer, constant };
  Kind kind;
  std::string name;
  Tensor tensor;
};

struct Graph {
  std::vector<Recorded> slots;
  std::map<Slot, Source> sources;
  std::vector<Node> nodes;
  Slot input{}, output{};

  const Recorded& operator[](Slot slot) const { return slots[static_cast<size_t>(slot)]; }
  Slot add_slot(Recorded recorded);
  // How many arguments name each slot. The graph's output counts as one.
  std::map<Slot, int> count_readers() const;
};

// Calls `visit` with each Slot that a node reads. It may change them, unless the node is const.
template <class AnyNode, class Visit>
void for_each_input(AnyNode& node, const Visit& visit) {
  for (auto& [name, value] : node.arguments) {
    if (auto* slot = std::get_if<Slot>(&value.content)) visit(*slot);
    if (auto* list = std::get_if<Value::List>(&value.content)) {
      for (auto& item : *list) {
        if (auto* slot = std::get_if<Slot>(&item.content)) visit(*slot);
      }
    }
  }
}

}  // namespace ringlet::exported
