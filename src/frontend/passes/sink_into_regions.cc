#include <algorithm>
#include <map>
#include <set>

#include "frontend/passes/passes.h"
#include "frontend/passes/rewrite.h"
#include "ir/graph/regions.h"

namespace braze {
namespace {

/// Marks the views, and the nodes that follow from constants and sizes alone.
std::vector<bool> find_sinking(const Graph& graph) {
  std::vector<bool> is_fixed(graph.size());
  std::vector<bool> sinks(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    is_fixed[id] = node.op != Op::Input && !is_host(node.op) &&
                   std::ranges::all_of(node.operands, [&](NodeId x) { return is_fixed[x]; });
    sinks[id] = is_fixed[id] || is_view(node.op);
  }
  return sinks;
}

/// Region `number` of `node`, with copies of the operands that sink. Adds what it then reads to
/// `operands`.
Graph with_copies(const Graph& outer, const std::vector<bool>& sinks, const Node& node,
                  size_t number, std::vector<NodeId>& operands) {
  const Graph& old = *node.regions[number];
  const auto given = region_operands(node, number);
  Graph region{{}, {}, old.outputs, old.requirements, old.sizes};
  const auto add_input = [&](const Node& like, NodeId operand) {
    operands.push_back(operand);
    const NodeId id = append(region, {Op::Input, like.dtype, like.shape});
    region.inputs.push_back({std::to_string(region.inputs.size()), id});
    return id;
  };
  std::vector<NodeId> renamed(old.size(), -1);
  for (int i = 0; i < node.number; ++i)
    renamed[old.inputs[i].node] = add_input(old[old.inputs[i].node], given[i]);

  std::map<NodeId, NodeId> copies;
  for (std::set<NodeId> pending(given.begin() + node.number, given.end()); !pending.empty();) {
    const NodeId id = pending.extract(std::prev(pending.end())).value();
    copies.emplace(id, -1);
    if (sinks[id]) pending.insert(outer[id].operands.begin(), outer[id].operands.end());
  }
  for (auto& [id, copy] : copies) {
    Node part = outer[id];
    if (sinks[id]) {
      for (NodeId& operand : part.operands) operand = copies.at(operand);
    }
    copy = sinks[id] ? append(region, std::move(part)) : add_input(outer[id], id);
  }
  for (size_t i = node.number; i < given.size(); ++i)
    renamed[old.inputs[i].node] = copies.at(given[i]);

  append_rest(region, old, std::move(renamed));
  return region;
}

}  // namespace

Graph sink_into_regions(Graph graph) {
  const std::vector<bool> sinks = find_sinking(graph);
  for (Node& node : graph.nodes) {
    if (node.regions.empty()) continue;
    std::vector<NodeId> operands;
    std::vector<std::shared_ptr<const Graph>> regions;
    regions.reserve(node.regions.size());
    for (size_t i = 0; i < node.regions.size(); ++i)
      regions.push_back(std::make_shared<Graph>(with_copies(graph, sinks, node, i, operands)));
    node.operands = std::move(operands);
    node.regions = std::move(regions);
  }
  return graph;
}

}  // namespace braze
