#pragma once

// The second step of fusion: from a graph's boundary nodes to stages.

#include <map>
#include <set>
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
  /// For each stage, how many nodes before it define symbols. A kernel cannot span such a node.
  std::vector<int> epochs;
  /// For the result of a scatter or a host op: the tensors that it needs whole and row-major,
  /// besides those that its stage loads. A host op's stage computes nothing, and only marks its
  /// place among the stages.
  std::map<TensorId, std::vector<TensorId>> awaited;
  /// For the result of an If or a While: the tensor of each of its results, or -1.
  std::map<TensorId, std::vector<TensorId>> results;
  /// The host ops that have to run, whether or not a stage awaits them.
  std::set<TensorId> definers;
  /// The copies that a scatter then changes, and that may turn out to be needless.
  std::set<TensorId> avoidable_copies;
};

/// Lowers op by op. Each stage's expression takes in every node back to the nearest boundaries.
Dataflow lower_to_stages(const Graph& graph, std::vector<bool> boundaries, bool is_region,
                         const Target& machine);

}  // namespace braze
