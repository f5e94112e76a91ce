#include <ringlet/layers/exported/plan.hpp>

#include <fmt/ranges.h>

#include <set>

#include <ringlet/core/autograd.hpp>
#include <ringlet/core/error.hpp>
#include <ringlet/core/memory_limit.hpp>
#include <ringlet/core/printable.hpp>
#include <ringlet/core/random.hpp>

namespace ringlet::exported {
namespace {

size_t at(Slot slot) { return static_cast<size_t>(slot); }

// This check is what lets an entry of the table be short, and what finds a file that was altered.
void require_shape(const Tensor& x, const Recorded& recorded, std::string_view what) {
  const auto fits = [](int64_t size, int64_t wanted) { return wanted == kVaries || size == wanted; };
  if (!recorded.is_tensor || !std::ranges::equal(x.shape().sizes(), recorded.sizes, fits))
    fail<InputError>("{} has shape {}, but the graph has {}", what, x.shape().str(), recorded.sizes);
}

Value as_recorded(const Value& result, const Recorded& recorded, bool no_grad) {
  const auto* tensor = result.as<Tensor>();
  if (tensor == nullptr || !recorded.is_tensor) return tensor == nullptr ? result : Value();
  require_shape(*tensor, recorded, "its result");
  const Tensor y = no_grad ? tensor->detach() : *tensor;
  return recorded.is_mask && y.dtype() != DType::u8 ? y != 0 : to(y, recorded.dtype);
}

// A view costs nothing, but its size decides how long the next operator takes.
void require_room(const Recorded& recorded) {
  double bytes = sizeof(float);
  for (const int64_t size : recorded.sizes) bytes *= static_cast<double>(std::max<int64_t>(size, 1));
  require_memory(bytes, fmt::format("a tensor of shape {}", recorded.sizes));
}

}  // namespace

Plan::Plan(Graph graph) : graph_(std::move(graph)), known_(graph_.slots.size()) {
  for (const auto& [slot, source] : graph_.sources) {
    require_shape(source.tensor, graph_[slot], shown(source.name));
    known_[at(slot)] = source.tensor;
  }
  schedule();
  try_and_fold();
  schedule();
}

void Plan::schedule() {
  steps_.assign(graph_.nodes.size(), {});
  std::set<Slot> read_later = {graph_.output};
  for (size_t index = steps_.size(); index-- > 0;) {
    const auto note = [&](Slot slot) {
      if (read_later.insert(slot).second) steps_[index].last_read.push_back(slot);
    };
    steps_[index].op = find_operator(graph_.nodes[index]);
    std::ranges::for_each(graph_.nodes[index].outputs, note);
    for_each_input(graph_.nodes[index], note);
  }
  for (size_t slot = 0; slot < known_.size(); ++slot) {
    if (!read_later.contains(static_cast<Slot>(slot))) known_[slot] = {};
  }
}

void Plan::try_and_fold() {
  const NoGrad no_grad;
  const Random random_before = default_random();
  std::vector<Value> slots = known_;
  std::set<Slot> constants;
  for (const auto& [slot, source] : graph_.sources) {
    if (source.kind != Source::Kind::parameter)
      slots[at(slot)] = source.tensor.clone();  // the trial may write
    if (source.kind == Source::Kind::constant) constants.insert(slot);
  }
  const Recorded& input = graph_[graph_.input];
  require_room(input);
  slots[at(graph_.input)] = to(zeros(Shape(input.example).with(0, 1)), input.dtype);

  std::vector<Node> remaining;
  for (size_t index = 0; index < steps_.size(); ++index) {
    const Node& node = graph_.nodes[index];
    try {
      for (const Slot output : node.outputs) require_room(graph_[output]);
      run_step(index, slots, nullptr);
    } catch (const std::exception& error) {
      fail<InputError>("cannot run {}: {}", node.str(), error.what());
    }
    const bool drops = node.is_true("train") || !node.argument("dropout_p").is_none();
    bool is_constant = steps_[index].op->trait != Trait::random && !drops;
    for_each_input(node, [&](Slot slot) { is_constant = is_constant && constants.contains(slot); });
    if (is_constant) {
      constants.insert(node.outputs.begin(), node.outputs.end());
      for (const Slot output : node.outputs) known_[at(output)] = slots[at(output)];
    } else {
      remaining.push_back(node);
    }
    for (const Slot slot : steps_[index].last_read) slots[at(slot)] = {};
  }
  if (slots[at(graph_.output)].as<Tensor>() == nullptr) fail<InputError>("the model returns no tensor");
  graph_.nodes = std::move(remaining);
  default_random() = random_before;
}

void Plan::run_step(size_t index, std::vector<Value>& slots, ProcessGroup* group) const {
  const Node& node = graph_.nodes[index];
  std::optional<NoGrad> no_grad;
  if (node.no_grad) no_grad.emplace();
  const Call call(graph_, node, slots, group);
  const Value result = steps_[index].op->run(call);
  // A write has the arguments of its view, which were checked there.
  if (node.op != "write part") call.require_all_read();

  const auto* list = result.as<Value::List>();
  const std::span<const Value> results = list != nullptr ? std::span(*list) : std::span(&result, 1);
  if (results.size() != node.outputs.size())
    fail("it has {} results, but the graph has {}", results.size(), node.outputs.size());
  for (size_t part = 0; part < results.size(); ++part)
    slots[at(node.outputs[part])] = as_recorded(results[part], graph_[node.outputs[part]], node.no_grad);
}

Tensor Plan::run(const Tensor& x, ProcessGroup* group) const {
  const std::vector<int64_t>& example = graph_[graph_.input].example;
  if (x.shape().rank() == 0 || x.shape().with(0, 1) != Shape(example).with(0, 1)) {
    fail("the model was exported for inputs of [batch, {}], not {}",
         fmt::join(std::span(example).subspan(1), ", "), x.shape().str());
  }
  std::vector<Value> slots = known_;
  slots[at(graph_.input)] = x;
  for (size_t index = 0; index < steps_.size(); ++index) {
    try {
      run_step(index, slots, group);
    } catch (const Error& error) {
      // The kinds of error that callers tell apart, such as a lost rank, stay as they are.
      if (typeid(error) != typeid(Error)) throw;
      fail("{}: {}", graph_.nodes[index].str(), error.what());
    }
    for (const Slot slot : steps_[index].last_read) slots[at(slot)] = {};
  }
  return *slots[at(graph_.output)].as<Tensor>();
}

}  // namespace ringlet::exported
