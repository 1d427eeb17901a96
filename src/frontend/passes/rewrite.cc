// Graph rewriting, common subexpression elimination and dead code removal.

#include "frontend/passes/rewrite.h"

#include <algorithm>
#include <unordered_map>

#include "frontend/passes/passes.h"
#include "ir/interruption.h"

namespace braze {
namespace {

Digest digest_of(const Node& node) {
  Digest digest;
  digest.add(static_cast<int64_t>(node.op)).add(static_cast<int64_t>(node.dtype));
  digest.add(static_cast<int64_t>(node.combiner)).add(node.step).add(node.tensor.bytes());
  digest.add(std::as_bytes(std::span(node.operands))).add(std::as_bytes(std::span(node.axes)));
  for (const auto* list : {&node.shape, &node.indices}) {
    digest.add(std::ssize(*list));
    for (const Index& e : *list) digest.add(Polynomial::digest(e));
  }
  return digest;
}

/// Whether `node`, as a step of a composite, may round less than the same op of the model would.
bool rounds_less(const Graph& graph, const Node& node) {
  if (node.op == Op::Cast) return !is_explicit_cast(node);
  return std::ranges::any_of(node.operands, [&](NodeId id) {
    return graph[id].op == Op::Mul && are_one_operator(graph[id], node);
  });
}

}  // namespace

Graph rewrite(const Graph& graph, const GraphRule& rule) {
  Graph result{{}, graph.inputs, graph.outputs, graph.requirements};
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

Graph map_bodies(Graph graph, const std::function<Graph(const Graph&)>& change) {
  for (Node& node : graph.nodes) {
    if (node.body) node.body = std::make_shared<Graph>(change(*node.body));
  }
  return graph;
}

Graph merge_common_subexpressions(const Graph& graph) {
  std::unordered_map<Digest, NodeId, DigestHash> known;
  return rewrite(graph, [&](Graph& result, Node node, NodeId id) {
    if (node.op != Op::Input && !node.body) {
      const Digest key = digest_of(node).add(rounds_less(graph, graph[id]) ? 1 : 0);
      const auto [entry, is_new] = known.emplace(key, result.size());
      if (!is_new) return entry->second;
    }
    return append(result, std::move(node));
  });
}

Graph remove_dead_code(const Graph& graph) {
  std::vector<bool> live(graph.size());
  for (const auto* ports : {&graph.inputs, &graph.outputs}) {
    for (const Port& port : *ports) live[port.node] = true;
  }
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    if (!live[id]) continue;
    for (const NodeId operand : graph[id].operands) live[operand] = true;
  }
  return rewrite(graph, [&](Graph& result, Node node, NodeId id) {
    return live[id] ? append(result, std::move(node)) : -1;
  });
}

}  // namespace braze
