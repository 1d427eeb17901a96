// Graph rewriting, and common subexpression elimination.

#include "frontend/passes/rewrite.h"

#include <algorithm>
#include <unordered_map>

#include "frontend/passes/passes.h"
#include "ir/interruption.h"

namespace braze {
namespace {

/// Whether `node`, as a step of a composite, may round less than the same op of the model would.
bool rounds_less(const Graph& graph, const Node& node) {
  if (node.op == Op::Cast) return !is_explicit_cast(node);
  return std::ranges::any_of(node.operands, [&](NodeId id) {
    return graph[id].op == Op::Mul && are_one_operator(graph[id], node);
  });
}

}  // namespace

Graph rewrite(const Graph& graph, const GraphRule& rule) {
  Graph result{{}, graph.inputs, graph.outputs, graph.requirements, graph.sizes};
  std::vector<NodeId> renamed;
  for (NodeId id = 0; id < graph.size(); ++id) {
    poll_interruption();
    Node node = graph[id];
    for (NodeId& operand : node.operands) operand = renamed[operand];
    renamed.push_back(rule(result, std::move(node), id));
  }
  for (auto* ports : {&result.inputs, &result.outputs}) {
    for (Port& port : *ports) port.node = renamed[port.node];
  }
  return result;
}

void append_rest(Graph& result, const Graph& graph, std::vector<NodeId> renamed) {
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (renamed[id] >= 0) continue;
    Node node = graph[id];
    for (NodeId& operand : node.operands) operand = renamed[operand];
    renamed[id] = append(result, std::move(node));
  }
  for (Port& output : result.outputs) output.node = renamed[output.node];
}

Graph map_regions(Graph graph, const std::function<Graph(const Graph&)>& change) {
  for (Node& node : graph.nodes) {
    for (auto& region : node.regions) region = std::make_shared<Graph>(change(*region));
  }
  return graph;
}

Graph merge_common_subexpressions(const Graph& graph) {
  std::unordered_map<Digest, NodeId, DigestHash> known;
  return rewrite(graph, [&](Graph& result, Node node, NodeId id) {
    if (node.op != Op::Input && has_elements(node)) {
      Digest key = digest_of(node).add(std::as_bytes(std::span(node.operands)));
      key.add(node.tensor.bytes()).add(rounds_less(graph, graph[id]) ? 1 : 0);
      const auto [entry, is_new] = known.emplace(key, result.size());
      if (!is_new) return entry->second;
    }
    return append(result, std::move(node));
  });
}

}  // namespace braze
