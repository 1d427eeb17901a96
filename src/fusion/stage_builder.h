#pragma once

// The formula of one stage: a node, and every node before it back to those that are stored.

#include <vector>

#include "braze/precision.h"
#include "ir/graph/graph.h"
#include "ir/kernel/kernel.h"

namespace braze {

/// What is fixed for all of a graph's stages.
struct StageContext {
  const Graph& graph;
  /// For each node, its tensor or -1.
  std::vector<TensorId> tensor;
  std::vector<int> use_count;
  std::vector<bool> is_uniform;
  const std::vector<Slot>& tensors;
  Precision precision;
};

struct BuiltStage {
  Stage formula;
  /// The nodes that it computes, in order.
  std::vector<NodeId> nodes;
};

/// The stage that writes node `id` to `target`. If the node already has another tensor, the stage
/// copies that tensor. `number` keeps its axes apart from those of other stages.
BuiltStage build_stage(const StageContext& context, int number, NodeId id, TensorId target);
/// The same, for the stage that applies the updates of the scatter `id` to `target`.
BuiltStage build_scatter_stage(const StageContext& context, int number, NodeId id, TensorId target);

inline bool is_empty(const Node& node) { return product(node.shape) == 0; }

/// If `constant` lists where the fields of a byte start, as [0, 4] does: their width. A stage
/// computes such a constant from its position, so that an unrolled loop shifts by literals.
std::optional<int> field_width(const Node& constant);

}  // namespace braze
