#include <algorithm>
#include <cmath>
#include <utility>

#include "frontend/passes/passes.h"
#include "frontend/passes/rewrite.h"
#include "ir/dtype.h"
#include "ir/limits.h"

namespace braze {
namespace {

/// Adds elementwise nodes of the type, shape and origin of `model`.
class Arithmetic {
 public:
  Arithmetic(Graph& graph, const Node& model) : graph_(graph), model_(model) {}

  NodeId operator()(Op op, std::vector<NodeId> operands) {
    return append(graph_, {.op = op,
                           .dtype = model_.dtype,
                           .shape = model_.shape,
                           .operands = std::move(operands),
                           .origin = model_.origin});
  }

  NodeId number(double value) {
    Tensor tensor(model_.dtype, std::vector<int64_t>(model_.shape.size(), 1));
    tensor.set_real(0, value);
    const NodeId scalar = append(graph_, {.op = Op::Constant,
                                          .dtype = model_.dtype,
                                          .shape = Shape(model_.shape.size(), 1),
                                          .tensor = tensor});
    return (*this)(Op::Broadcast, {scalar});
  }

 private:
  Graph& graph_;
  const Node& model_;
};

/// Replaces a power by cheaper ops, for the constant exponents that PyTorch also special-cases.
std::optional<NodeId> simplify_power(Graph& graph, const Node& node) {
  const auto exponent = uniform_value(graph, node.operands[1]);
  const NodeId x = node.operands[0];
  Arithmetic make(graph, node);
  if (exponent == 1) return x;
  if (exponent == 2) return make(Op::Mul, {x, x});
  if (exponent == 3) return make(Op::Mul, {make(Op::Mul, {x, x}), x});
  if (!is_float(node.dtype)) return std::nullopt;
  if (exponent == 0.5) return make(Op::Sqrt, {x});
  if (exponent == -0.5) return make(Op::Div, {make.number(1), make(Op::Sqrt, {x})});
  if (exponent == -1) return make(Op::Div, {make.number(1), x});
  return std::nullopt;
}

/// The operand that `node` merely copies.
std::optional<NodeId> copied_operand(const Graph& graph, const Node& node) {
  if (node.operands.empty()) return std::nullopt;
  const NodeId x = node.operands[0];
  const bool same_shape = graph[x].shape == node.shape;
  bool copies = false;
  switch (node.op) {
    case Op::Reshape:
    case Op::Broadcast:
    case Op::Reduce:
      copies = same_shape;
      break;
    case Op::Concat:
      copies = same_shape && node.operands.size() == 1;
      break;
    case Op::Slice:
      copies = same_shape && node.step == 1;
      break;
    case Op::Transpose:
      copies = std::ranges::is_sorted(node.axes);
      break;
    BRAZE_CASES(BRAZE_ELEMENTWISE_OPS)
      if (node.op == Op::Mul && uniform_value(graph, x) == 1) return node.operands[1];
      copies =
          (node.op == Op::Mul || node.op == Op::Div) && uniform_value(graph, node.operands[1]) == 1;
      break;
    case Op::Strided:
    case Op::Gather:
    case Op::Scatter:
    case Op::Scan:
    case Op::Sort:
    case Op::Dot:
    BRAZE_CASES(BRAZE_HOST_OPS)
    BRAZE_CASES(BRAZE_SOURCE_OPS)
      break;
  }
  return copies ? std::optional(x) : std::nullopt;
}

void join_views(const Graph& graph, Node& node) {
  if (!is_view(node.op) || node.op == Op::Slice || node.op == Op::Strided) return;
  const Node& inner = graph[node.operands[0]];
  if (inner.op != node.op) return;
  for (int& axis : node.axes) axis = inner.axes[axis];
  node.operands = inner.operands;
}

void drop_empty_parts(const Graph& graph, Node& node) {
  if (node.op != Op::Concat || node.shape[node.axes[0]] == 0) return;
  std::erase_if(node.operands, [&](NodeId id) { return graph[id].shape[node.axes[0]] == 0; });
}

/// A kernel has a test for each part of a concat, so a wide concat becomes a tree of narrow ones.
void nest_wide_concat(Graph& graph, Node& node) {
  while (node.op == Op::Concat && node.operands.size() > kMostParts) {
    const std::vector<NodeId> parts = std::exchange(node.operands, {});
    const size_t runs = (parts.size() + kMostParts - 1) / kMostParts;
    const int axis = node.axes[0];
    for (size_t i = 0; i < runs; ++i) {
      Node run = node;
      run.operands.assign(&parts[i * parts.size() / runs],
                          parts.data() + (i + 1) * parts.size() / runs);
      run.shape[axis] = 0;
      for (const NodeId id : run.operands)
        run.shape[axis] = run.shape[axis] + graph[id].shape[axis];
      node.operands.push_back(append(graph, std::move(run)));
    }
  }
}

/// Marks the values whose last bit can change a result by more than a rounding.
std::vector<bool> find_sensitive(const Graph& graph) {
  std::vector<bool> sensitive(graph.size());
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    const Node& node = graph[id];
    if (!jumps(node.op) && is_float(node.dtype) && !sensitive[id]) continue;
    for (const NodeId operand : node.operands) sensitive[operand] = true;
  }
  return sensitive;
}

}  // namespace

Graph simplify(const Graph& graph) {
  return rewrite(graph, [](Graph& result, Node node, NodeId) {
    join_views(result, node);
    drop_empty_parts(result, node);
    nest_wide_concat(result, node);
    std::optional<NodeId> simpler = copied_operand(result, node);
    if (node.op == Op::Pow) simpler = simplify_power(result, node);
    return simpler ? *simpler : append(result, std::move(node));
  });
}

Graph use_reciprocals(const Graph& graph, Precision precision) {
  const std::vector<bool> sensitive =
      precision != Precision::Exact ? find_sensitive(graph) : std::vector(graph.size(), true);
  return rewrite(graph, [&](Graph& result, Node node, NodeId id) {
    const bool divides =
        node.op == Op::Div && (node.dtype == DType::F32 || node.dtype == DType::F64);
    const double divisor = divides ? uniform_value(result, node.operands[1]).value_or(0) : 0;
    if (divisor == 0 || !std::isnormal(static_cast<float>(1 / divisor))) {
      return append(result, std::move(node));
    }
    int exponent = 0;
    const bool exact = std::abs(std::frexp(divisor, &exponent)) == 0.5;
    // A reduction's result keeps its true division, so that the mean of equal numbers is exact.
    if (!exact &&
        (sensitive[id] || result[skip_views(result, node.operands[0])].op == Op::Reduce)) {
      return append(result, std::move(node));
    }
    Arithmetic make(result, node);
    return make(Op::Mul, {node.operands[0], make.number(1 / divisor)});
  });
}

}  // namespace braze
