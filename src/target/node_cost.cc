#include "target/node_cost.h"

#include <algorithm>

#include "ir/kernel/estimate.h"

namespace braze {

double estimate_elements(const Node& node) { return std::max(estimate(product(node.shape)), 1.0); }

double transfer_cycles(const Node& node) {
  return estimate_elements(node) *
         cycles_per_element({.bytes = static_cast<double>(size_of(node.dtype))});
}

double compute_cycles(const Graph& graph, const Node& node) {
  double steps = estimate_elements(node.op == Op::Reduce ? graph[node.operands[0]] : node);
  if (node.op == Op::Dot)
    steps *= estimate(product(std::span(graph[node.operands[0]].shape).last(depth_rank(node))));
  // An op that is always a stage has its result written to memory, and read back.
  const double transfers = is_always_a_stage(node.op) ? 2 : 0;
  return cycles_per_element({.instructions = steps * info(node.op).cost}) +
         transfers * transfer_cycles(node);
}

}  // namespace braze
