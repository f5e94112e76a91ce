#include <ringlet/layers/exported/graph.hpp>

#include <ringlet/core/error.hpp>

namespace ringlet::exported {

const Value& Node::argument(std::string_view name) const {
  static const Value kNone;
  for (const auto& [given, value] : arguments) {
    if (given == name) return value;
  }
  return kNone;
}

void Node::set(const std::string& name, Value value) {
  const auto given = std::ranges::find(arguments, name, &std::pair<std::string, Value>::first);
  (given != arguments.end() ? *given : arguments.emplace_back(name, Value())).second = std::move(value);
}

Slot Node::subject() const {
  const Slot* slot = arguments.empty() ? nullptr : arguments.front().second.as<Slot>();
  if (slot == nullptr || outputs.empty()) fail<InputError>("{} works on no tensor", str());
  return *slot;
}

bool Node::is_true(std::string_view flag) const {
  const auto* value = argument(flag).as<int64_t>();
  return value != nullptr && *value != 0;
}

std::string Node::str() const { return fmt::format("{} in {}", target, module); }

Slot Graph::add_slot(Recorded recorded) {
  slots.push_back(std::move(recorded));
  return static_cast<Slot>(slots.size() - 1);
}

std::map<Slot, int> Graph::count_readers() const {
  std::map<Slot, int> readers = {{output, 1}};
  for (const Node& node : nodes) for_each_input(node, [&](Slot slot) { ++readers[slot]; });
  return readers;
}

}  // namespace ringlet::exported
