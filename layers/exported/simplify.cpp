// Takes out of a graph what need not be computed.
#include <ringlet/layers/exported/rewrites.hpp>

#include <set>

#include <ringlet/layers/exported/operators.hpp>

namespace ringlet::exported {
namespace {

void make_alias(Node& node) {
  node.arguments = {{"self", node.subject()}};
  node.op = "alias";
  node.in_place = false;
}

bool drops_nothing(const Node& node) {
  const auto* probability = node.argument("p").as<double>();
  return (node.op == "dropout" || node.op == "feature_dropout") &&
         (!node.is_true("train") || (probability != nullptr && *probability == 0));
}

// PyTorch's layer adds 1 to num_batches_tracked and then normalizes. Our kernel does both.
void hand_over_counters(Graph& graph) {
  std::map<Slot, Slot> buffers;  // by their own slots, and by those of their counts since
  for (const auto& [slot, source] : graph.sources) {
    if (source.kind == Source::Kind::buffer) buffers[slot] = slot;
  }
  const auto layer_of = [&](const Value& argument, std::string_view ending) -> std::optional<std::string> {
    const Slot* slot = argument.as<Slot>();
    if (slot == nullptr || !buffers.contains(*slot)) return std::nullopt;
    const std::string& name = graph.sources.at(buffers.at(*slot)).name;
    return name.ends_with(ending) ? std::optional(name.substr(0, name.size() - ending.size())) : std::nullopt;
  };
  std::map<std::string, Node*> counts;  // that still wait for their layer
  for (Node& node : graph.nodes) {
    const auto* added = node.argument("other").as<int64_t>();
    if (node.op == "add" && node.in_place && node.arguments.size() == 2 && added != nullptr && *added == 1) {
      if (const auto layer = layer_of(node.argument("self"), "num_batches_tracked")) counts[*layer] = &node;
    }
    const auto layer = layer_of(node.argument("running_mean"), "running_mean");
    if (node.op != "batch_norm" || !layer || !counts.contains(*layer)) continue;
    Node& count = *counts.extract(*layer).mapped();
    const Slot counter = buffers.at(count.subject());
    buffers[count.outputs.front()] = counter;
    node.set(kCounter, counter);
    make_alias(count);
  }
}

}  // namespace

void simplify(Graph& graph) {
  hand_over_counters(graph);
  for (Node& node : graph.nodes) {
    if (drops_nothing(node)) make_alias(node);
    // Without the tensor that only gave its dtype, a mask that is built on it becomes a constant.
    if (node.op.starts_with("new_")) node.set("self", {});
  }
}

void remove_unused(Graph& graph) {
  std::set<Slot> needed = {graph.output};
  std::vector<Node> kept;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const bool has_effect =
        node->op == "write buffer" || (node->op == "batch_norm" && node->is_true("training"));
    if (!has_effect && std::ranges::none_of(node->outputs, [&](Slot slot) { return needed.contains(slot); }))
      continue;
    // PyTorch records a wrong shape for an LSTM's last states, which must not matter where nothing reads
    // them.
    for (size_t part = 1; part < node->outputs.size(); ++part) {
      if (!needed.contains(node->outputs[part])) node->outputs[part] = graph.add_slot({});
    }
    for_each_input(*node, [&](Slot slot) { needed.insert(slot); });
    kept.push_back(std::move(*node));
  }
  graph.nodes.assign(kept.rbegin(), kept.rend());
}

}  // namespace ringlet::exported
