#pragma once

// The second step of fusion: from a graph's boundary nodes to stages.

#include <map>
#include <vector>

#include "ir/graph/graph.h"
#include "ir/kernel/kernel.h"
#include "target/target.h"

namespace braze {

/// A model as one stage for each stored tensor. Buffers are tensors, fault sites are nodes, and no
/// two stages share an axis. A reduction of halves has a float32 value.
struct Dataflow {
  std::vector<Slot> tensors;
  /// The stages before any layout is chosen: each access has a subscript for each axis of its
  /// tensor. Producers come first.
  std::vector<Stage> formulas;
  /// The same stages with one flat offset for each access. `assign_layouts` fills them in.
  std::vector<Stage> stages;
  /// For each stage, the nodes that it computes, in order.
  std::vector<std::vector<NodeId>> nodes;
  /// For a tensor that a scatter or a loop updates, the tensor of its earlier contents. The two
  /// share memory, and have separate ids only so that one stage writes each tensor.
  std::map<TensorId, TensorId> initial;
  /// For the result of a loop, the loop's operands. The result's stage computes nothing, and only
  /// marks the loop's place among the stages.
  std::map<TensorId, std::vector<TensorId>> loop_operands;
};

/// Lowers op by op. Each stage's expression takes in every node back to the nearest boundaries.
Dataflow lower_to_stages(const Graph& graph, std::vector<bool> boundaries, const Target& machine);

}  // namespace braze
