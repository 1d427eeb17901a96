// A batch's variance needs its mean, and so a second pass over memory. But a *piece*, such as one
// image's channel, stays on chip between its own two passes. With p for the mean of a piece of n
// elements, and m for that of the batch:
//
//   sum (x - m)   = sum (x - p) + n (p - m)
//   sum (x - m)^2 = sum (x - p)^2 + (p - m) (2 sum (x - p) + n (p - m))
//
// Nothing large cancels, so this is as accurate as the two passes.

#include <algorithm>
#include <map>

#include "frontend/passes/node_writer.h"
#include "frontend/passes/passes.h"
#include "frontend/passes/rewrite.h"
#include "ir/dtype.h"

namespace braze {
namespace {

/// The statistics of a shorter piece would be much of the traffic.
constexpr int64_t kShortestPiece = 128;

/// The last of the reduced axes, if they are the tensor's last, and a kept axis parts them from the
/// others.
std::vector<int> axes_of_a_piece(const Graph& graph, const Node& sum) {
  const Shape& shape = graph[sum.operands[0]].shape;
  int first = static_cast<int>(shape.size());
  std::vector<int> inner;
  Index length = 1;
  Index pieces = 1;
  while (std::ranges::count(sum.axes, first - 1) > 0) inner.insert(inner.begin(), --first);
  for (const int axis : sum.axes) {
    Index& count = axis < first ? pieces : length;
    count = count * shape[axis];
  }
  return pieces == 1 || prove_at_most(length, kShortestPiece - 1) ? std::vector<int>() : inner;
}

bool is_sum(const Node& node) {
  return node.op == Op::Reduce && node.combiner == Op::Add && is_float(node.dtype);
}

/// `id` before any casts between halves and float32 that do not round.
NodeId uncast(const Graph& graph, NodeId id) {
  while (graph[id].op == Op::Cast) {
    const Node& cast = graph[id];
    const DType from = graph[cast.operands[0]].dtype;
    if (arithmetic_type(from) != arithmetic_type(cast.dtype) ||
        (is_half(cast.dtype) && is_explicit_cast(cast)))
      break;
    id = cast.operands[0];
  }
  return id;
}

/// The sum that `centre` is a multiple of, if it is one of `x` over `axes`; or else -1.
NodeId sum_behind(const Graph& graph, NodeId centre, NodeId x, const std::vector<int>& axes) {
  const auto is_step = [](Op op) { return op == Op::Div || op == Op::Mul || op == Op::Reshape; };
  centre = uncast(graph, centre);
  while (is_step(graph[centre].op)) centre = uncast(graph, graph[centre].operands[0]);
  const Node& node = graph[centre];
  return is_sum(node) && uncast(graph, node.operands[0]) == x && node.axes == axes ? centre : -1;
}

/// A sum of `x`, of its distances from `centre`, or of their squares.
struct Moment {
  int power;
  NodeId x;
  NodeId centre;
};

/// The sums to compute by pieces: those of squares, and the others that go with them.
std::map<NodeId, Moment> find_moments(const Graph& graph) {
  std::map<NodeId, Moment> moments;
  for (const bool is_squared : {true, false}) {
    for (NodeId id = 0; id < graph.size(); ++id) {
      const Node& node = graph[id];
      if (!is_sum(node) || axes_of_a_piece(graph, node).empty()) continue;
      const Node& term = graph[uncast(graph, node.operands[0])];
      if (is_squared && (term.op != Op::Mul || term.operands[0] != term.operands[1])) continue;
      const Node& distance = is_squared ? graph[term.operands[0]] : term;
      if (distance.op != Op::Sub || graph[distance.operands[1]].op != Op::Broadcast) continue;
      const NodeId x = uncast(graph, distance.operands[0]);
      const NodeId centre = graph[distance.operands[1]].operands[0];
      const NodeId total = sum_behind(graph, centre, x, node.axes);
      if (total < 0 || graph[centre].shape != node.shape ||
          !(is_squared || moments.contains(total)))
        continue;
      moments.emplace(total, Moment{0, x, -1});
      moments.emplace(id, Moment{is_squared ? 2 : 1, x, centre});
    }
  }
  return moments;
}

/// Repeated parts are left for `merge_common_subexpressions`.
NodeId by_pieces(Graph& graph, const Node& sum, const Moment& moment) {
  NodeWriter make(graph, sum.origin);
  const DType wide = arithmetic_type(sum.dtype);
  const auto as = [&](DType dtype, NodeId x) {
    return graph[x].dtype == dtype ? x : make.elementwise(Op::Cast, dtype, {x});
  };
  const auto spread = [&](NodeId x, NodeId like) {
    return make.derive(Op::Broadcast, graph[like].shape, {x});
  };
  const auto apply = [&](Op op, NodeId a, NodeId b) { return make.elementwise(op, wide, {a, b}); };
  const std::vector<int> inner = axes_of_a_piece(graph, sum);
  const auto finish = [&](NodeId parts) {
    return as(sum.dtype,
              make.reduce(Op::Add, parts, {sum.axes.begin(), sum.axes.end() - std::ssize(inner)}));
  };

  const NodeId x = as(wide, moment.x);
  const NodeId total = make.reduce(Op::Add, x, inner);
  if (moment.power == 0) return finish(total);
  const Index length = product(std::span(graph[x].shape).last(inner.size()));
  const auto number = [&](const Index& size) {
    const Shape single(sum.shape.size(), 1);
    return spread(
        as(wide,
           make.add({.op = Op::Sizes, .dtype = DType::I64, .shape = single, .indices = {size}})),
        total);
  };
  const NodeId mean = apply(Op::Div, total, number(max(length, 1)));
  const NodeId distance = apply(Op::Sub, x, spread(mean, x));
  const NodeId rest = make.reduce(Op::Add, distance, inner);
  const NodeId shift = apply(Op::Sub, mean, spread(as(wide, moment.centre), mean));
  const NodeId first = apply(Op::Add, rest, apply(Op::Mul, number(length), shift));
  if (moment.power == 1) return finish(first);
  const NodeId squares = make.reduce(Op::Add, apply(Op::Mul, distance, distance), inner);
  return finish(apply(Op::Add, squares, apply(Op::Mul, shift, apply(Op::Add, rest, first))));
}

}  // namespace

Graph take_variances_by_pieces(const Graph& graph) {
  const std::map<NodeId, Moment> moments = find_moments(graph);
  std::vector<NodeId> renamed(graph.size());
  return rewrite(graph, [&](Graph& result, Node node, NodeId id) {
    const auto found = moments.find(id);
    if (found == moments.end()) return renamed[id] = append(result, std::move(node));
    const auto [power, x, centre] = found->second;
    return renamed[id] =
               by_pieces(result, node, {power, renamed[x], power > 0 ? renamed[centre] : -1});
  });
}

}  // namespace braze
