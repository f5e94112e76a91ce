// From an archive to a Module: which graph serves which mode, and the tensors that the two share.
#include <ringlet/layers/exported/exported_model.hpp>

#include <fmt/ranges.h>

#include <set>

#include <ringlet/core/error.hpp>
#include <ringlet/core/printable.hpp>
#include <ringlet/layers/exported/archive.hpp>
#include <ringlet/layers/exported/plan.hpp>
#include <ringlet/layers/exported/rewrites.hpp>

namespace ringlet::exported {
namespace {

constexpr const char* kExportBoth =
    "Export it like this, with at least two samples in x:\n"
    "  from torch.export.pt2_archive._package import package_pt2\n"
    "  batch = ({0: torch.export.Dim.DYNAMIC},)\n"
    "  train = torch.export.export(model.train(), (x,), dynamic_shapes=batch)\n"
    "  evaluate = torch.export.export(model.eval(), (x,), dynamic_shapes=batch)\n"
    "  package_pt2(\"net.pt2\", exported_programs={\"train\": train, \"eval\": evaluate})";

void require_known_operators(const std::vector<Graph>& graphs) {
  constexpr size_t kMostNamed = 3;
  std::map<std::string, std::vector<std::string>> users;
  for (const Graph& graph : graphs) {
    for (const Node& node : graph.nodes) {
      if (find_operator(node) == nullptr && std::ranges::count(users[node.target], node.module) == 0)
        users[node.target].push_back(node.module);
    }
  }
  std::string lines;
  for (const auto& [target, modules] : users) {
    const size_t named = std::min(modules.size(), kMostNamed);
    lines += fmt::format("\n  {} in {}", target, fmt::join(std::span(modules).first(named), ", "));
    if (modules.size() > named) lines += fmt::format(" and {} more", modules.size() - named);
  }
  if (!users.empty()) fail<InputError>("it uses operators that Ringlet does not support:{}", lines);
}

void require_any_batch(const Graph& graph) {
  for (const Slot slot : {graph.input, graph.output}) {
    if (graph[slot].sizes.empty())
      fail<InputError>("the model's input and output must have a batch dimension");
  }
  if (const int64_t rows = graph[graph.input].sizes.front(); rows != kVaries)
    fail<InputError>("it was exported for a fixed batch of {}. {}", rows, kExportBoth);
  if (graph[graph.output].sizes.front() != kVaries)
    fail<InputError>("the model's output does not have the batch as its first dimension");
}

Shape without_batch(const Recorded& recorded) { return Shape(std::span(recorded.example).subspan(1)); }

// Only a parameter must be finite: a buffer may be a mask of infinities.
Tensor load(const SavedTensor& saved) {
  const Shape shape(saved.stored.shape);
  const DType dtype = nearest_dtype(saved.stored.type);
  if (dtype == DType::f32 && !saved.is_parameter) return Tensor::from(saved.stored.floats(), shape);
  Tensor tensor = dtype == DType::f32 ? zeros(shape) : Tensor::empty(shape, dtype);
  saved.stored.copy_to(tensor);
  return tensor;
}

Graph rewritten(Graph graph) {
  simplify(graph);
  remove_writes(graph);
  remove_unused(graph);
  fuse(graph);
  return graph;
}

class Model : public ExportedModel {
 public:
  explicit Model(const std::string& path) : path_(path) {
    const Archive archive(path);
    std::vector<std::string> names = archive.programs();
    if (names == std::vector<std::string>{"eval", "train"}) {
      std::swap(names[0], names[1]);
    } else if (names.size() != 1) {
      fail<InputError>("it holds {} programs, and must hold one, or two named train and eval", names.size());
    }
    std::vector<Graph> graphs(names.size());
    std::ranges::transform(names, graphs.begin(),
                           [&](const std::string& name) { return archive.graph(name); });
    require_known_operators(graphs);
    std::ranges::for_each(graphs, require_any_batch);

    add_state(archive.weights(names[0]), graphs[0]);
    for (size_t index = 0; index < graphs.size(); ++index)
      bind(graphs[index], archive.constants(names[index]));
    if (graphs.size() == 1) {
      plan_from_one(graphs[0]);
    } else {
      plan_from_both(graphs[0], graphs[1]);
    }
  }

  Tensor forward(const Tensor& x) override {
    if (training()) require_trainable();
    return training() ? training_->run(x, group_) : evaluation_->run(x, nullptr);
  }

  void synchronize_batch_norm(ProcessGroup* group) override { group_ = group; }

  bool uses_batch_statistics() const override {
    const Graph& graph = (training_ ? training_ : evaluation_)->graph();
    return std::ranges::any_of(graph.nodes, [&](const Node& node) {
      return node.op == "batch_norm" && node.is_true("training") && graph[node.subject()].follows_batch();
    });
  }

  Shape input_shape() const override {
    return without_batch(evaluation_->graph()[evaluation_->graph().input]);
  }
  Shape output_shape() const override {
    return without_batch(evaluation_->graph()[evaluation_->graph().output]);
  }

  std::string head() const override {
    const Graph& graph = evaluation_->graph();
    std::string name;
    for (const Node& node : graph.nodes) {
      const Slot* weight = node.argument("weight").as<Slot>();
      if (weight != nullptr && graph.sources.contains(*weight)) name = graph.sources.at(*weight).name;
    }
    return name.ends_with(".weight") ? name.substr(0, name.rfind('.')) : "";
  }

  void require_trainable() const override {
    if (training_) return;
    fail<InputError>("{} was exported in evaluation mode, as {} shows, so it cannot be trained. {}", path_,
                     sign_of_evaluation_, kExportBoth);
  }

 private:
  // In the graph's order, which is the model's, so that buckets fill in the order of the backward pass.
  void add_state(const SavedTensors& weights, const Graph& graph) {
    std::map<std::string, Tensor> by_memory;
    const auto add_once = [&](const std::string& name) {
      if (state_.contains(name) || !weights.contains(name)) return;
      const SavedTensor& saved = weights.at(name);
      Tensor& tensor = by_memory[saved.memory];
      if (!tensor.defined()) tensor = load(saved);
      const bool is_parameter = saved.is_parameter && tensor.dtype() == DType::f32;
      state_[name] = is_parameter ? add_parameter(name, tensor).set_requires_grad(saved.is_trainable)
                                  : add_buffer(name, tensor);
    };
    for (const auto& [slot, source] : graph.sources) add_once(source.name);
    for (const auto& [name, saved] : weights) add_once(name);
  }

  void bind(Graph& graph, const SavedTensors& constants) const {
    for (auto& [slot, source] : graph.sources) {
      const bool is_constant = source.kind == Source::Kind::constant;
      if (!(is_constant ? constants.contains(source.name) : state_.contains(source.name)))
        fail<InputError>("its graph needs {}, which is missing", shown(source.name));
      source.tensor = is_constant ? load(constants.at(source.name)) : state_.at(source.name);
    }
  }

  void plan_from_both(const Graph& train, const Graph& evaluate) {
    for (const Slot Graph::* end : {&Graph::input, &Graph::output}) {
      const Shape one = without_batch(train[train.*end]), other = without_batch(evaluate[evaluate.*end]);
      if (one != other)
        fail<InputError>("its two programs differ: one has {} where the other has {}", one.str(),
                         other.str());
    }
    training_.emplace(rewritten(train));
    evaluation_.emplace(rewritten(evaluate));
  }

  void plan_from_one(const Graph& graph) {
    if (const std::optional<Node> sign = sign_of_evaluation(graph)) {
      sign_of_evaluation_ = sign->str();
      evaluation_.emplace(rewritten(graph));
      return;
    }
    Graph switched = graph;
    switch_to_evaluation(switched);
    switched = rewritten(std::move(switched));
    if (const std::optional<Node> obstacle = obstacle_to_evaluation(switched)) {
      fail<InputError>(
          "it has no evaluation graph, and needs one: {} {}, and no flag turns that off. {}", obstacle->str(),
          obstacle->op == "write buffer" ? "changes a buffer" : "draws random numbers", kExportBoth);
    }
    training_.emplace(rewritten(graph));
    evaluation_.emplace(std::move(switched));
  }

  std::string path_, sign_of_evaluation_;
  std::map<std::string, Tensor> state_;
  std::optional<Plan> training_, evaluation_;
  ProcessGroup* group_ = nullptr;
};

}  // namespace
}  // namespace ringlet::exported

std::unique_ptr<ringlet::ExportedModel> ringlet::load_exported(const std::string& path) {
  try {
    return std::make_unique<exported::Model>(path);
  } catch (const Error& error) {
    // Whatever fails while a model is read, the file is the cause.
    const std::string_view cause = error.what();
    if (cause.find(path) != std::string_view::npos && !cause.ends_with(exported::kExportBoth))
      throw InputError(error.what());
    fail<InputError>("{}: {}", path, cause);
  }
}
