// The passes between a graph as PyTorch saved it and one that a Plan runs, in their order.
#pragma once

#include <optional>

#include <ringlet/layers/exported/graph.hpp>

namespace ringlet::exported {

// ---- modes.cpp
// A node that shows that the model was exported in evaluation mode, if none shows training.
std::optional<Node> sign_of_evaluation(const Graph& graph);
// Turns off BatchNorm's batch statistics and all dropout.
void switch_to_evaluation(Graph& graph);
// After `remove_writes`: a node of training that no flag turns off.
std::optional<Node> obstacle_to_evaluation(const Graph& graph);

// ---- simplify.cpp
// Drops what has no effect, and hands each BatchNorm its count of batches.
void simplify(Graph& graph);
void remove_unused(Graph& graph);

// ---- writes.cpp
// Afterwards each slot is filled once and no tensor changes, but for the buffers at the very end.
void remove_writes(Graph& graph);

// ---- fusion.cpp
void fuse(Graph& graph);

}  // namespace ringlet::exported
