#include "frontend/builder/contents.h"
#include "frontend/passes/passes.h"
#include "frontend/passes/product_operands.h"
#include "frontend/passes/rewrite.h"

namespace braze {
namespace {

/// A smaller product gains less than rounding its left operand costs.
constexpr int64_t kShortestSide = 32;

bool is_worth_rounding(const Graph& graph, const Node& dot) {
  const Shape& right = graph[dot.operands[1]].shape;
  const Shape depth(right.end() - 1 - depth_rank(dot), right.end() - 1);
  // Winograd's transforms would magnify the roundings.
  return dot.within != kPassOperator && prove_at_most(kShortestSide, right.back()) &&
         prove_at_most(kShortestSide, product(depth));
}

/// The operand in bfloat16. It is rounded before any windows are taken.
NodeId rounded(Graph& graph, NodeWriter& make, NodeId operand) {
  const OperandPath path(graph, operand);
  const Node cast{Op::Cast, DType::BF16, graph[path.source].shape, {path.source}};
  return path.retrace(graph, make, append(graph, fold_node(graph, cast).value_or(cast)));
}

}  // namespace

Graph multiply_bfloat16(const Graph& graph, const DotInstruction& instruction,
                        bool rounds_float32) {
  return rewrite(graph, [&](Graph& result, Node node, NodeId) {
    const bool has_weights = node.op == Op::Dot && is_fixed_constant(result, node.operands[1]) &&
                             product(result[node.operands[1]].shape) != 0 &&
                             can_fill_words(result, node, instruction.group);
    const bool rounds = has_weights && rounds_float32 && node.dtype == DType::F32 &&
                        is_worth_rounding(result, node);
    if (!has_weights || (node.dtype != DType::BF16 && !rounds))
      return append(result, std::move(node));

    NodeWriter make(result, node.origin);
    std::vector<NodeId> narrow = node.operands;
    for (NodeId& operand : narrow) operand = rounds ? rounded(result, make, operand) : operand;
    const auto [left, right] =
        in_words(result, make, node, narrow[0], narrow[1], instruction.group);
    node.operands = {make.cast(left, node.dtype), make.cast(right, node.dtype)};
    return append(result, std::move(node));
  });
}

}  // namespace braze
