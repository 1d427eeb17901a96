// An attention sink is one more column of scores, which takes part in the softmax and is then cut
// off. Concatenated, the scores would have to be stored. So every op between the concat and the cut
// runs on each part by itself, and every fold combines those of the parts.

#include <algorithm>
#include <map>

#include "frontend/passes/node_writer.h"
#include "frontend/passes/passes.h"
#include "frontend/passes/rewrite.h"

namespace braze {
namespace {

bool is_along_rows(const Node& node) {
  return node.axes == std::vector{static_cast<int>(node.shape.size()) - 1};
}

bool is_same_along_rows(const Graph& graph, NodeId id) {
  return graph[id].op == Op::Broadcast && graph[graph[id].operands[0]].shape.back() == 1;
}

/// If `node` adds one column to a matrix, the matrix's place among its operands.
std::optional<size_t> place_of_scores(const Graph& graph, const Node& node) {
  if (node.op != Op::Concat || node.operands.size() != 2 || !is_along_rows(node))
    return std::nullopt;
  const auto is_column = [&](size_t i) { return graph[node.operands[i]].shape.back() == 1; };
  return is_column(0) == is_column(1) ? std::nullopt : std::optional<size_t>(is_column(0) ? 1 : 0);
}

/// For each node, the concat that it is an elementwise function of, or -1.
std::vector<NodeId> find_concats(const Graph& graph) {
  std::vector<NodeId> concats(graph.size(), -1);
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (place_of_scores(graph, node)) concats[id] = id;
    if (!is_elementwise(node.op)) continue;
    NodeId concat = -1;
    for (const NodeId x : node.operands) concat = std::max(concat, concats[x]);
    if (concat >= 0 && std::ranges::all_of(node.operands, [&](NodeId x) {
          return concats[x] == concat || is_same_along_rows(graph, x);
        }))
      concats[id] = concat;
  }
  return concats;
}

/// Whether `node` takes the scores' columns back out of a function of `concat`.
bool cuts_sink(const Graph& graph, const Node& node, const Node& concat) {
  const size_t place = place_of_scores(graph, concat).value();
  return node.op == Op::Slice && is_along_rows(node) && node.step == 1 &&
         node.indices[0] == static_cast<int64_t>(place) &&
         node.shape == graph[concat.operands[place]].shape;
}

}  // namespace

Graph separate_sinks(const Graph& graph) {
  const std::vector<NodeId> concats = find_concats(graph);
  std::vector<bool> is_cut(graph.size());
  for (const Node& node : graph.nodes) {
    const NodeId concat = node.operands.empty() ? -1 : concats[node.operands[0]];
    if (concat >= 0 && cuts_sink(graph, node, graph[concat])) is_cut[concat] = true;
  }
  if (std::ranges::none_of(is_cut, std::identity())) return graph;

  // By a node's id in `graph`, its two parts in the result.
  std::map<NodeId, std::vector<NodeId>> parts;
  return rewrite(graph, [&](Graph& result, Node node, NodeId id) {
    NodeWriter make(result, node.origin);
    const std::vector<NodeId>& operands = graph[id].operands;
    if (is_cut[id]) parts[id] = node.operands;
    for (size_t i = 0; concats[id] >= 0 && !is_cut[id] && is_cut[concats[id]] && i < 2; ++i) {
      Node part = node;
      part.shape = result[parts.at(concats[id])[i]].shape;
      for (size_t k = 0; k < operands.size(); ++k) {
        NodeId& x = part.operands[k];
        x = concats[operands[k]] == concats[id]
                ? parts.at(operands[k])[i]
                : make.derive(Op::Broadcast, part.shape, {result[x].operands[0]});
      }
      parts[id].push_back(append(result, std::move(part)));
    }
    if (operands.empty() || !parts.contains(operands[0])) return append(result, std::move(node));
    const Node& concat = graph[concats[operands[0]]];
    const size_t place = place_of_scores(graph, concat).value();
    const std::vector<NodeId>& both = parts.at(operands[0]);
    if (cuts_sink(graph, graph[id], concat)) return both[place];
    // A sum of halves rounds only once.
    if (node.op != Op::Reduce || !is_along_rows(node) ||
        (is_half(node.dtype) && node.combiner != Op::Max))
      return append(result, std::move(node));
    return make.binary(node.combiner, make.reduce(node.combiner, both[place], node.axes),
                       both[1 - place]);
  });
}

}  // namespace braze
