#include <algorithm>

#include "frontend/passes/node_writer.h"
#include "frontend/passes/passes.h"
#include "frontend/passes/rewrite.h"

namespace braze {
namespace {

constexpr size_t kFirstSubscript = 2;

/// The shape of a scatter's updates, with 1 for each axis along which no subscript changes and the
/// updates stay apart. Each position of that shape is one row.
Shape shape_of_rows(const Graph& graph, const Node& scatter) {
  Shape rows = graph[scatter.operands[1]].shape;
  for (const int axis : scatter.axes) {
    const auto is_fixed = [&](NodeId id) {
      return graph[id].op == Op::Broadcast && graph[graph[id].operands[0]].shape[axis] == 1;
    };
    if (axis >= 0 &&
        std::ranges::all_of(std::span(scatter.operands).subspan(kFirstSubscript), is_fixed))
      rows[axis] = 1;
  }
  return rows;
}

/// The scatter's updates, with each row replaced by the last row that goes to the same place.
NodeId last_rows(Graph& graph, const Node& scatter, const Shape& rows) {
  NodeWriter make(graph, scatter.origin);
  const NodeId updates = scatter.operands[1];
  const Shape whole = graph[updates].shape;
  const auto spread = [&](NodeId x, const Shape& shape) {
    return make.derive(Op::Broadcast, shape, {x});
  };
  const auto iota = [&](const Index& length, const Shape& shape) {
    return make.reshape(make.add({.op = Op::Iota, .dtype = DType::I64, .shape = {length}}), shape);
  };

  Shape places = scatter.shape;
  for (size_t i = 0; i < places.size(); ++i) {
    if (scatter.axes[i] >= 0) places[i] = rows[scatter.axes[i]];
  }
  Node claim{Op::Scatter,
             DType::I64,
             places,
             {spread(iota(1, Shape(places.size(), 1)), places), iota(product(rows), rows)},
             scatter.axes};
  claim.combiner = Op::Max;
  for (const NodeId id : std::span(scatter.operands).subspan(kFirstSubscript))
    claim.operands.push_back(spread(graph[id].operands[0], rows));
  std::vector<NodeId> lookup = {make.add(claim)};
  lookup.insert(lookup.end(), claim.operands.begin() + kFirstSubscript, claim.operands.end());
  const NodeId winners = make.derive(Op::Gather, rows, lookup, scatter.axes);

  std::vector<NodeId> operands = {updates};
  std::vector<int> axes;
  for (int axis = 0; axis < std::ssize(rows); ++axis) {
    const bool stays = rows[axis] == 1 || std::ranges::count(scatter.axes, axis) > 0;
    axes.push_back(stays ? axis : -1);
    if (stays) continue;
    Shape line(rows.size(), 1);
    line[axis] = rows[axis];
    const NodeId coordinates = make.reshape(spread(iota(rows[axis], line), rows), {product(rows)});
    operands.push_back(spread(make.derive(Op::Gather, rows, {coordinates, winners}, {-1}), whole));
  }
  return make.derive(Op::Gather, whole, operands, axes);
}

}  // namespace

Graph replace_whole_rows(const Graph& graph) {
  return rewrite(graph, [](Graph& result, Node node, NodeId) {
    if (node.op != Op::Scatter || node.combiner != kReplace ||
        node.operands.size() == kFirstSubscript)
      return append(result, std::move(node));
    const Shape rows = shape_of_rows(result, node);
    Shape rivals = rows;
    for (const int axis : node.axes) {
      if (axis >= 0) rivals[axis] = 1;
    }
    if (rows != result[node.operands[1]].shape && !prove_at_most(product(rivals), 1))
      node.operands[1] = last_rows(result, node, rows);
    return append(result, std::move(node));
  });
}

}  // namespace braze
