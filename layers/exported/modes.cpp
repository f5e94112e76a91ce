// Training and evaluation. An exported graph has one of them baked in, mostly as flags of its nodes.
#include <ringlet/layers/exported/rewrites.hpp>

#include <ringlet/layers/exported/operators.hpp>

namespace ringlet::exported {
namespace {

// The argument that is true in training, or null. A BatchNorm without running statistics has one mode.
const char* mode_flag(const Node& node) {
  if (node.op == "batch_norm") return node.argument("running_mean").is_none() ? nullptr : "training";
  return node.argument("train").is_none() ? nullptr : "train";
}

}  // namespace

std::optional<Node> sign_of_evaluation(const Graph& graph) {
  std::optional<Node> sign;
  for (const Node& node : graph.nodes) {
    const char* flag = mode_flag(node);
    if (flag == nullptr) continue;
    if (node.is_true(flag)) return std::nullopt;
    if (!sign) sign = node;
  }
  return sign;
}

void switch_to_evaluation(Graph& graph) {
  for (Node& node : graph.nodes) {
    if (const char* flag = mode_flag(node)) node.set(flag, false);
    if (node.op == "scaled_dot_product_attention") node.set("dropout_p", 0.0);
  }
}

std::optional<Node> obstacle_to_evaluation(const Graph& graph) {
  for (const Node& node : graph.nodes) {
    if (find_operator(node)->trait == Trait::random || node.op == "write buffer") return node;
  }
  return std::nullopt;
}

}  // namespace ringlet::exported
