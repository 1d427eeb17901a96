#include "ir/text/migration.h"

#include <algorithm>

#include "ir/diagnostics.h"
#include "ir/graph/node_rules.h"
#include "ir/graph/regions.h"

namespace braze::text {
namespace {

/// Row `position` of `id`, with its first axis kept.
NodeId append_row(Graph& graph, NodeId id, const Index& position) {
  Node row{Op::Slice, graph[id].dtype, graph[id].shape, {id}, {0}, {position}};
  row.shape[0] = 1;
  return append(graph, std::move(row));
}

/// The old body, with inputs that take whole sequences, and with its output both carried and
/// stacked.
Graph body_of(const Graph& outer, const Node& recur, const Index& step) {
  const Graph& old = *recur.regions[0];
  Graph body{{}, old.inputs, {}, old.requirements};
  std::vector<NodeId> renamed(old.size(), -1);
  for (size_t i = 0; i < old.inputs.size(); ++i) {
    const Node& input = old[old.inputs[i].node];
    const Node& whole = outer[recur.operands[i]];
    const bool takes_rows = whole.shape.size() > input.shape.size();
    if (input.dtype != whole.dtype || (i == 0 && !takes_rows) ||
        !std::ranges::equal(input.shape, std::span(whole.shape).subspan(takes_rows ? 1 : 0)))
      refuse("an input of its body is neither its operand nor a row of that");
    const bool is_sequence = takes_rows && i > 0;
    NodeId id = body.inputs[i].node =
        append(body, {Op::Input, input.dtype, is_sequence ? whole.shape : input.shape});
    if (is_sequence) {
      id = append_row(body, id, step);
      std::ranges::move(size_conditions(body, id), std::back_inserter(body.requirements));
      id = append(body, {Op::Reshape, input.dtype, input.shape, {id}});
    }
    renamed[old.inputs[i].node] = id;
  }
  for (NodeId id = 0; id < old.size(); ++id) {
    if (renamed[id] >= 0) continue;
    Node node = old[id];
    for (NodeId& operand : node.operands) operand = renamed[operand];
    renamed[id] = append(body, std::move(node));
  }
  body.outputs = {{"0", renamed[old.outputs[0].node]}, {"1", renamed[old.outputs[0].node]}};
  return body;
}

}  // namespace

NodeId append_recurrence(Graph& graph, const Node& recur) {
  const Graph& old = *recur.regions[0];
  if (recur.operands.empty() || old.inputs.size() != recur.operands.size() ||
      old.outputs.size() != 1)
    refuse("its body needs an input for each operand, and one output");
  if (graph[recur.operands[0]].shape != recur.shape) refuse("its first operand has another shape");
  const Index step = symbol("$step");
  Node loop = host_node(Op::While);
  loop.regions = {std::make_shared<Graph>(body_of(graph, recur, step))};
  const Shape row(recur.shape.begin() + 1, recur.shape.end());
  const NodeId first = append_row(graph, recur.operands[0], 0);
  loop.operands = recur.operands;
  loop.operands[0] = append(graph, {Op::Reshape, recur.dtype, row, {first}});
  loop.indices = {recur.shape[0] - 1 - step};
  loop.number = 1;
  loop.defines = {step};
  loop.origin = recur.origin;
  Node stack{Op::Result, recur.dtype, recur.shape, {append(graph, std::move(loop))}};
  stack.shape[0] = stack.shape[0] - 1;
  stack.number = 1;
  const NodeId later = append(graph, std::move(stack));
  return append(graph, {Op::Concat, recur.dtype, recur.shape, {first, later}, {0}});
}

}  // namespace braze::text
