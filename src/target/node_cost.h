#pragma once

// What a node of the graph costs, before there are loops.

#include "ir/graph/graph.h"
#include "target/machine_model.h"

namespace braze {

/// The estimated number of elements in the node's result; at least 1.
double estimate_elements(const Node& node);

/// The cycles for one element of a tensor, given the `work` for one element. Graphs are priced on a
/// typical CPU whatever the target, so that every target chooses to store the same values.
constexpr double cycles_per_element(const Work& work) {
  constexpr double kTypicalLanes = 8;
  return kCpuModel.cycles({work.instructions / kTypicalLanes, work.bytes});
}

/// The cycles to write the node's result to memory once, or to read it.
double transfer_cycles(const Node& node);
/// The cycles to compute `node` from its operands.
double compute_cycles(const Graph& graph, const Node& node);

}  // namespace braze
