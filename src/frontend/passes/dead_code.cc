#include <algorithm>
#include <map>

#include "frontend/passes/passes.h"
#include "frontend/passes/rewrite.h"
#include "ir/graph/regions.h"
#include "ir/graph/symbols.h"

namespace braze {
namespace {

template <typename Item>
std::vector<Item> marked(std::span<const Item> items, const std::vector<bool>& marks) {
  std::vector<Item> kept;
  for (size_t i = 0; i < items.size(); ++i) {
    if (marks[i]) kept.push_back(items[i]);
  }
  return kept;
}

/// `region` with only the outputs that are `wanted`. Marks the inputs that it still reads.
Graph pruned(Graph region, const std::vector<bool>& wanted, std::vector<bool>& is_read) {
  region.outputs = marked<Port>(region.outputs, wanted);
  region = remove_dead_code(region);
  std::vector<bool> is_used(region.size());
  for (const Port& output : region.outputs) is_used[output.node] = true;
  for (const Node& node : region.nodes) {
    for (const NodeId operand : node.operands) is_used[operand] = true;
  }
  is_read.clear();
  for (const Port& input : region.inputs) is_read.push_back(is_used[input.node]);
  return region;
}

/// Drops the results of the If or While `node` that are not `wanted`, and the operands that only
/// they need. A carried value that a wanted one depends on becomes wanted too.
void prune_regions(Node& node, std::vector<bool>& wanted) {
  std::vector<NodeId> operands;
  std::vector<std::shared_ptr<const Graph>> regions;
  for (size_t number = 0; number < node.regions.size(); ++number) {
    std::vector<bool> is_read;
    Graph region;
    for (std::vector<bool> tried; regions.size() == number;) {
      region = pruned(*node.regions[number], tried = wanted, is_read);
      for (int i = 0; i < node.number; ++i) is_read[i] = wanted[i] = wanted[i] || is_read[i];
      if (tried != wanted) continue;
      region.inputs = marked<Port>(region.inputs, is_read);
      regions.push_back(std::make_shared<Graph>(remove_dead_code(region)));
    }
    std::ranges::copy(marked(region_operands(node, number), is_read), std::back_inserter(operands));
  }
  node.operands = std::move(operands);
  node.regions = std::move(regions);
  node.number = static_cast<int>(std::count(wanted.begin(), wanted.begin() + node.number, true));
}

}  // namespace

Graph remove_dead_code(const Graph& whole) {
  const bool has_regions =
      std::ranges::any_of(whole.nodes, [](const Node& node) { return !node.regions.empty(); });
  Graph copy = has_regions ? whole : Graph();
  const Graph& graph = has_regions ? copy : whole;
  std::vector<NodeId> ports;
  for (const auto* list : {&graph.inputs, &graph.outputs}) {
    for (const Port& port : *list) ports.push_back(port.node);
  }
  std::map<NodeId, std::vector<bool>> wanted;
  const auto results_of = [&](NodeId id) -> std::vector<bool>& {
    return wanted.try_emplace(id, graph[id].regions[0]->outputs.size()).first->second;
  };
  const std::vector<bool> is_live = needed_nodes(graph, ports, [&](NodeId id) {
    if (graph[id].op == Op::Result) results_of(graph[id].operands[0])[graph[id].number] = true;
    if (!graph[id].regions.empty()) prune_regions(copy.nodes[id], results_of(id));
  });
  return rewrite(graph, [&](Graph& result, Node node, NodeId id) {
    if (!is_live[id]) return -1;
    if (node.op == Op::Result) {
      const auto first = wanted.at(graph[id].operands[0]).begin();
      node.number = static_cast<int>(std::count(first, first + node.number, true));
    }
    return append(result, std::move(node));
  });
}

}  // namespace braze
