// Turns in-place operators into ones that give a new tensor, since no op of Ringlet's overwrites its input.
//
// A write to a view also changes its base, and so the base's other views:
//
//   row = select(x, 0, 1)             row  = select(x, 0, 1)
//   all = flatten(x)          becomes row2 = relu(row)
//   relu_(row)                        x2   = x with row2 in that place
//   return all                        return flatten(x2)
//
// Every write is passed up to the base at once, and a stale view is taken again when it is next read. Most of
// that is never used, and `remove_unused` drops it.
#include <ringlet/layers/exported/rewrites.hpp>

#include <ringlet/core/error.hpp>
#include <ringlet/core/printable.hpp>
#include <ringlet/layers/exported/operators.hpp>

namespace ringlet::exported {
namespace {

class WriteRemover {
 public:
  explicit WriteRemover(Graph& graph) : graph_(graph), saved_(std::exchange(graph.nodes, {})) {
    for (size_t slot = 0; slot < graph.slots.size(); ++slot) {
      variables_.push_back({.now = static_cast<Slot>(slot), .root = static_cast<Slot>(slot)});
      names_.push_back(static_cast<Slot>(slot));
    }
  }

  void run() {
    for (const Node& node : saved_) {
      if (is_view(node)) {
        take_view(node);
      } else if (node.in_place) {
        write(node);
      } else {
        graph_.nodes.push_back(reading_now(node));
      }
    }
    graph_.output = read(graph_.output);
    for (const auto& [slot, source] : graph_.sources) store(slot, source);
  }

 private:
  // A tensor of PyTorch's, whose content may change. It goes by the slot in which it first appeared.
  struct Variable {
    Slot now;                      // holds its content
    Slot root;                     // the variable that owns its memory
    const Node* view = nullptr;    // that takes it from its base, unless it is a root
    int64_t part = 0;              // among that node's outputs
    int writes = 0;                // to its root, of which `now` knows
    const Node* writer = nullptr;  // the last, for a root
  };

  Slot name_of(Slot slot) const { return names_[static_cast<size_t>(slot)]; }
  Variable& variable(Slot slot) { return variables_[static_cast<size_t>(name_of(slot))]; }

  bool is_view(const Node& node) const {
    const Trait trait = find_operator(node)->trait;
    if (trait != Trait::view_or_copy) return trait == Trait::view_of_part || trait == Trait::view_of_whole;
    // A copy is row-major. A view is so only if its base is.
    const Recorded &base = graph_[node.subject()], &result = graph_[node.outputs.front()];
    return !node.is_true("copy") && base.dtype == result.dtype && base.is_mask == result.is_mask &&
           base.is_row_major == result.is_row_major;
  }

  // Brings the stale views between a variable and its root up to date, from the root down.
  Slot read(Slot slot) {
    const int writes = variable(variable(slot).root).writes;
    std::vector<Variable*> stale;
    for (Variable* link = &variable(slot); link->writes != writes; link = &variable(link->view->subject()))
      stale.push_back(link);
    for (; !stale.empty(); stale.pop_back()) {
      Variable& link = *stale.back();
      Node again = reading_now(*link.view);
      for (Slot& output : again.outputs) output = graph_.add_slot(graph_[output]);
      link.now = again.outputs[link.part];
      link.writes = writes;
      graph_.nodes.push_back(std::move(again));
    }
    return variable(slot).now;
  }

  Node reading_now(Node node) {
    for_each_input(node, [&](Slot& slot) { slot = read(slot); });
    return node;
  }

  void take_view(const Node& node) {
    const Slot root = variable(node.subject()).root;
    if (node.op == "alias" && !node.no_grad) return rename(node);
    graph_.nodes.push_back(reading_now(node));
    for (int64_t part = 0; part < std::ssize(node.outputs); ++part)
      variable(node.outputs[part]) = {node.outputs[part], root, &node, part, variable(root).writes};
  }

  // The node's result is its first argument under another name.
  void rename(const Node& node) {
    names_[static_cast<size_t>(node.outputs.front())] = name_of(node.subject());
  }

  // Adds a node that gives the new content of `base`. `cause` is named if that fails.
  Slot emit(const char* op, const Node& cause, Slot base, Slot written, Node node = {}) {
    node.target = cause.target;
    node.module = cause.module;
    node.op = op;
    node.overload.clear();
    node.no_grad = false;
    if (node.arguments.empty()) node.set("self", base);
    node.set("written", written);
    node.outputs = {graph_.add_slot(graph_[base])};
    return graph_.nodes.emplace_back(std::move(node)).outputs.front();
  }

  Slot pass_to_base(const Variable& link, Slot written) {
    const Node& view = *link.view;
    const Slot base = read(view.subject());
    if (view.op == "detach") return emit("write unseen", view, base, written);
    if (find_operator(view)->trait != Trait::view_of_part) return emit("write whole", view, base, written);
    Node with_options = reading_now(view);
    with_options.set("view", view.op);
    with_options.set("part", link.part);
    return emit("write part", view, base, written, with_options);
  }

  void write(const Node& node) {
    const Slot subject = node.subject(), before = read(subject);
    graph_.nodes.push_back(reading_now(node));
    // Under no_grad the numbers change, but the gradient goes on as if they had not.
    Slot written =
        node.no_grad ? emit("write unseen", node, before, node.outputs.front()) : node.outputs.front();

    std::vector<std::pair<Variable*, Slot>> changes = {{&variable(subject), written}};
    for (Variable* link = &variable(subject); link->view != nullptr;) {
      written = pass_to_base(*link, written);
      link = &variable(link->view->subject());
      changes.emplace_back(link, written);
    }
    Variable& root = *changes.back().first;
    root.writer = &node;
    const int writes = root.writes + 1;
    for (const auto& [changed, content] : changes) {
      changed->now = content;
      changed->writes = writes;
    }
    rename(node);
  }

  void store(Slot slot, const Source& source) {
    const Variable& stored = variable(slot);
    if (stored.writer == nullptr) return;
    if (source.kind != Source::Kind::buffer) {
      fail<InputError>("{} overwrites {}, but a forward pass may change only persistent buffers",
                       stored.writer->str(), shown(source.name));
    }
    // The pass works on a copy, since a backward pass may still need the buffer's old content.
    const Slot copy = graph_.add_slot(graph_[slot]);
    for (Node& node : graph_.nodes)
      for_each_input(node, [&](Slot& read) { read = read == slot ? copy : read; });
    graph_.nodes.insert(graph_.nodes.begin(),
                        {.op = "clone", .arguments = {{"self", slot}}, .outputs = {copy}});
    emit("write buffer", *stored.writer, slot, stored.now);
  }

  Graph& graph_;
  const std::vector<Node> saved_;
  std::vector<Variable> variables_;
  std::vector<Slot> names_;  // for each slot of the saved graph, the variable that it means
};

}  // namespace

void remove_writes(Graph& graph) { WriteRemover(graph).run(); }

}  // namespace ringlet::exported
