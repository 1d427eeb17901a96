#include <numeric>

#include "frontend/passes/node_writer.h"
#include "frontend/passes/passes.h"
#include "frontend/passes/rewrite.h"

namespace braze {
namespace {

/// A key's rank is the number of keys that precede it. Each position is then scattered to its rank.
NodeId by_counting(Graph& graph, const Node& sort) {
  NodeWriter make(graph, sort.origin);
  const int last = static_cast<int>(sort.shape.size()) - 1;
  const Index& length = sort.shape.back();
  Shape pairs = sort.shape;
  pairs.push_back(length);
  // A view of the rows `x` with an axis for each side of a pair, of which it moves along one.
  const auto side = [&](NodeId x, int moving) {
    std::vector<int> axes(last + 2, last);
    std::iota(axes.begin(), axes.end() - 1, 0);
    std::vector<Index> steps(last + 2, 1);
    steps[last + 1 - moving] = 0;
    return make.strided(x, pairs, axes, steps);
  };
  std::vector<Index> steps(last + 1, 0);
  steps.back() = 1;
  const NodeId iota = make.add({.op = Op::Iota, .dtype = DType::I64, .shape = {length}});
  const NodeId places = make.strided(make.elementwise(Op::Cast, sort.dtype, {iota}), sort.shape,
                                     std::vector<int>(last + 1, 0), steps);

  const auto compare = [&](Op op, NodeId x) {
    return make.elementwise(op, DType::Bool, {side(x, 1), side(x, 0)});
  };
  const NodeId keys = sort.operands[0];
  const NodeId precedes =
      make.elementwise(Op::Select, DType::Bool,
                       {compare(Op::Lt, places), compare(Op::Le, keys), compare(Op::Lt, keys)});
  const NodeId ranks =
      make.reduce(Op::Add, make.elementwise(Op::Cast, DType::I32, {precedes}), {last + 1});

  std::vector<int> axes(last + 1, -1);
  std::iota(axes.begin(), axes.end() - 1, 0);
  Node scatter{
      Op::Scatter, sort.dtype, sort.shape, {places, places, make.reshape(ranks, sort.shape)}, axes};
  scatter.combiner = kReplace;
  return make.add(std::move(scatter));
}

}  // namespace

Graph sort_by_counting(const Graph& graph, int64_t longest) {
  return rewrite(graph, [&](Graph& result, Node node, NodeId) {
    const bool counts = node.op == Op::Sort && interval_of(node.shape.back()).max <= longest;
    return counts ? by_counting(result, node) : append(result, std::move(node));
  });
}

}  // namespace braze
