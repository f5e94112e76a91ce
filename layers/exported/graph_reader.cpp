// From the JSON of one exported program to a Graph. The schema is torch/_export/serde/schema.py.
#include <ringlet/layers/exported/archive.hpp>

#include <cstdlib>
#include <set>

#include <nlohmann/json.hpp>

#include <ringlet/core/error.hpp>
#include <ringlet/core/printable.hpp>

namespace ringlet::exported {
namespace {

using Json = nlohmann::json;

// These say where or how PyTorch keeps a result, not what it is. Its dtype is in the slot's record.
const std::set<std::string> kIgnoredArguments = {"device",        "layout",       "pin_memory",
                                                 "memory_format", "non_blocking", "implicit",
                                                 "cudnn_enabled", "cudnn_enable", "dtype"};

// A union of the schema is an object with one key.
std::pair<std::string, const Json&> untagged(const Json& choice) {
  if (!choice.is_object() || choice.size() != 1) fail<InputError>("its graph has a value without a type");
  return {choice.begin().key(), choice.begin().value()};
}

int64_t example_of(const Json& size) {
  const auto [tag, content] = untagged(size);
  if (tag == "as_int") return content;
  return content.at("hint").is_null() ? 0 : content.at("hint").at("as_int").get<int64_t>();
}

Recorded record_of(const Json& meta) {
  const StoredType type = stored_type(meta.at("dtype"));
  Recorded recorded{.is_tensor = true, .dtype = nearest_dtype(type), .is_mask = type == StoredType::boolean};
  for (const Json& size : meta.at("sizes")) {
    recorded.example.push_back(example_of(size));
    recorded.sizes.push_back(size.contains("as_int") ? recorded.example.back() : kVaries);
  }
  double dense = 1;
  for (size_t dim = recorded.sizes.size(); dim-- > 0; dense *= static_cast<double>(recorded.example[dim])) {
    const auto stride = static_cast<double>(example_of(meta.at("strides").at(dim)));
    if (recorded.example[dim] != 1 && stride != dense) recorded.is_row_major = false;
  }
  return recorded;
}

// The stack is "key,name,class;key,name,class", from the model inward.
std::string module_of(const Json& node) {
  const Json& metadata = node.at("metadata");
  const std::string stack =
      metadata.contains("nn_module_stack") ? metadata.at("nn_module_stack").get<std::string>() : "";
  const size_t type = stack.rfind(',');
  if (type == std::string::npos || type == 0) return "the model";
  const size_t start = stack.rfind(',', type - 1) + 1;
  if (start == type) return "the model";
  return fmt::format("{} ({})", shown(stack.substr(start, type - start)),
                     printable(stack.substr(stack.find_last_of(".,") + 1)));
}

// An operator from anywhere else is left without a name, and so is unknown.
void name_operator(Node& node) {
  constexpr std::string_view kAten = "torch.ops.aten.", kOnSizes = "_operator.";
  if (node.target.starts_with(kOnSizes)) node.op = "size " + node.target.substr(kOnSizes.size());
  if (!node.target.starts_with(kAten) || node.target.find(' ') != std::string::npos) return;
  const size_t dot = node.target.rfind('.');
  node.op = node.target.substr(kAten.size(), dot - kAten.size());
  node.overload = node.target.substr(dot + 1);
  const bool is_special = node.op.ends_with("__");  // as __and__, and in place __iand__
  node.in_place = is_special ? node.op.starts_with("__i") : node.op.ends_with('_');
  if (node.in_place) node.op.erase(is_special ? 2 : node.op.size() - 1, 1);
}

// Reads one list of nodes, with its own names, into the graph. A `with` block is a list inside a list.
class Scope {
 public:
  Scope(Graph& graph, const Json& body, int depth = 0, bool no_grad = false)
      : graph_(graph), body_(body), depth_(depth), no_grad_(no_grad) {
    constexpr int kDeepest = 16;
    if (depth > kDeepest) fail<InputError>("its graphs are nested more than {} deep", kDeepest);
  }

  Slot define(const std::string& name) {
    const Json& tensors = body_.at("tensor_values");
    const Slot slot = graph_.add_slot(tensors.contains(name) ? record_of(tensors.at(name)) : Recorded());
    names_[name] = slot;
    return slot;
  }

  void read_nodes() {
    for (const Json& node : body_.at("nodes")) {
      if (!read_block(node)) read_call(node);
    }
  }

  Value value_of(const Json& argument) const {
    const auto [tag, content] = untagged(argument);
    if (!content.is_array()) return item_of(content, tag.starts_with("as_float"));
    Value::List items;
    for (const Json& item : content) items.push_back(item_of(item, tag.starts_with("as_float")));
    return items;
  }

  Slot slot_of(const Json& argument) const {
    const Value value = value_of(argument);
    if (value.as<Slot>() == nullptr) fail<InputError>("its graph passes on something that is no tensor");
    return *value.as<Slot>();
  }

 private:
  // The name within a tensor's or a size's argument, or null.
  static const Json* name_in(const Json& item) {
    if (item.contains("as_tensor")) return &item.at("as_tensor").at("name");
    if (item.contains("as_name")) return &item.at("as_name");
    return item.contains("name") && !item.contains("graph") ? &item.at("name") : nullptr;
  }

  Value item_of(const Json& item, bool is_real) const {
    if (const Json* name = name_in(item)) {
      const auto found = names_.find(name->get<std::string>());
      if (found == names_.end())
        fail<InputError>("its graph uses {} before it is computed", shown(name->get<std::string>()));
      return found->second;
    }
    const Json& plain = item.is_object() && item.size() == 1 ? item.begin().value() : item;
    if (item.contains("as_none")) return {};
    if (plain.is_boolean()) return plain.get<bool>();
    if (plain.is_number_integer() && !is_real) return plain.get<int64_t>();
    if (plain.is_number()) return plain.get<double>();
    if (!plain.is_string()) return std::string("a value of another kind");
    // NaN and the infinities are words.
    const auto text = plain.get<std::string>();
    return is_real ? Value(std::strtod(text.c_str(), nullptr)) : Value(text);
  }

  // One for each result, in lists too. It is empty for a result without a name.
  static std::vector<std::string> names_of(const Json& arguments) {
    std::vector<std::string> names;
    const auto add = [&](const Json& item) {
      names.push_back(name_in(item) ? name_in(item)->get<std::string>() : "");
    };
    for (const Json& argument : arguments) {
      const Json& content = untagged(argument).second;
      if (!content.is_array()) add(content);
      if (content.is_array()) std::for_each(content.begin(), content.end(), add);
    }
    return names;
  }

  void read_call(const Json& call) {
    Node node{.target = printable(call.at("target").get<std::string>()),
              .module = module_of(call),
              .no_grad = no_grad_};
    name_operator(node);
    // These repeat what held for the example, such as a batch of at least 2.
    if (node.op.starts_with("_assert") || node.op.starts_with("sym_constrain")) return;
    for (const Json& input : call.at("inputs")) {
      const std::string name = input.at("name");
      const Json& argument = input.at("arg");
      if (kIgnoredArguments.contains(name)) continue;
      node.arguments.emplace_back(name, argument.contains("as_none") ? Value() : value_of(argument));
    }
    for (const std::string& name : names_of(call.at("outputs"))) node.outputs.push_back(define(name));
    graph_.nodes.push_back(std::move(node));
  }

  // Inlines torch.no_grad() and torch.autocast(). Their arguments are settings, a graph, and its inputs.
  bool read_block(const Json& call) {
    const std::string target = call.at("target");
    const bool sets_grad = target == "torch.ops.higher_order.wrap_with_set_grad_enabled";
    if (!sets_grad && target != "torch.ops.higher_order.wrap_with_autocast") return false;
    const Json& inputs = call.at("inputs");
    size_t next = sets_grad ? 1 : 4;
    const Json& body = inputs.at(next++).at("arg").at("as_graph").at("graph");
    const bool no_grad = sets_grad ? !inputs.at(0).at("arg").at("as_bool").get<bool>() : no_grad_;

    Scope inner(graph_, body, depth_ + 1, no_grad);
    for (const std::string& name : names_of(body.at("inputs")))
      inner.names_[name] = slot_of(inputs.at(next++).at("arg"));
    inner.read_nodes();
    next = 0;
    for (const std::string& name : names_of(call.at("outputs"))) {
      if (!name.empty()) names_[name] = inner.slot_of(body.at("outputs").at(next));
      ++next;
    }
    return true;
  }

  Graph& graph_;
  const Json& body_;
  int depth_;
  bool no_grad_;
  std::map<std::string, Slot> names_;
};

void read_inputs(const Json& specs, Scope& scope, Graph& graph) {
  int inputs = 0;
  for (const Json& spec : specs) {
    const auto [kind, content] = untagged(spec);
    if (kind == "constant_input") continue;  // its value is in the nodes already
    if (kind == "user_input") {
      const Json& argument = content.at("arg");
      if (!argument.contains("as_tensor")) continue;
      graph.input = scope.define(argument.at("as_tensor").at("name"));
      ++inputs;
      continue;
    }
    if (kind != "parameter" && kind != "buffer" && kind != "tensor_constant")
      fail<InputError>("its graph takes a {}, which is not supported", shown(kind));
    using enum Source::Kind;
    const bool is_saved = kind == "buffer" && content.at("persistent").get<bool>();
    graph.sources[scope.define(content.at("arg").at("name"))] = {
        kind == "parameter" ? parameter : (is_saved ? buffer : constant), content.at(kind + "_name")};
  }
  if (inputs != 1) fail<InputError>("the model takes {} tensors, and must take one", inputs);
}

}  // namespace

Graph read_graph(const Json& program) {
  const Json &signature = program.at("graph_module").at("signature"), &outputs = signature.at("output_specs");
  Graph graph;
  Scope scope(graph, program.at("graph_module").at("graph"));
  read_inputs(signature.at("input_specs"), scope, graph);
  scope.read_nodes();
  for (const Json& output : outputs) {
    if (output.contains("user_output")) continue;
    fail<InputError>(
        "its graph returns a {}; save it as torch.export.export gives it, without run_decompositions()",
        shown(untagged(output).first));
  }
  if (outputs.size() != 1) {
    fail<InputError>("the model returns {} values, and must return one tensor; turn off any auxiliary heads",
                     outputs.size());
  }
  graph.output = scope.slot_of(outputs.at(0).at("user_output").at("arg"));
  return graph;
}

}  // namespace ringlet::exported
