#include "fusion/narrow_products.h"

#include <algorithm>

#include "ir/kernel/product_axes.h"
#include "target/dot_products.h"
#include "target/tensor_cores.h"

namespace braze {
namespace {

bool has_instruction(DType left, DType right, DType sum, const Target& target) {
  return find_matrix_instruction(left, right, sum, target) != nullptr ||
         std::ranges::any_of(dot_instructions_of(target), [&](const DotInstruction* row) {
           return row->left == left && row->right == right && row->sum == sum;
         });
}

}  // namespace

std::optional<std::array<NodeId, 2>> find_widenings(const Graph& graph, const Node& node,
                                                    const Target& target) {
  const DType sum = arithmetic_type(node.dtype);
  const std::array casts = {skip_views(graph, node.operands[0]),
                            skip_views(graph, node.operands[1])};
  const auto source = [&](NodeId id) {
    return graph[id].op == Op::Cast ? graph[graph[id].operands[0]].dtype : node.dtype;
  };
  // On a CPU, a batch of products of floats may be part of an attention, which stays wide.
  const bool may_be_wide = !target.is_gpu() && is_float(sum) &&
                           graph[node.operands[1]].shape.size() > 2 &&
                           graph[casts[1]].op == Op::Cast &&
                           graph[skip_views(graph, graph[casts[1]].operands[0])].op != Op::Constant;
  if (source(casts[0]) != node.dtype && !may_be_wide &&
      has_instruction(source(casts[0]), source(casts[1]), node.dtype, target))
    return casts;
  if (has_instruction(node.dtype, node.dtype, sum, target)) return {{-1, -1}};
  return std::nullopt;
}

std::optional<Group> find_product_of_blocks(const Dataflow& flow, int product, int sum,
                                            const Target& target) {
  const Stage& inner = flow.stages[product];
  const Stage& outer = flow.stages[sum];
  if (!inner.is_contraction() || !is_integer(inner.value->dtype) || outer.combiner != Op::Add ||
      outer.kind != StageKind::Plain || find_dot_instruction(inner.value, target) == nullptr ||
      loads_of(inner.value[1]).empty() || !find_product_axes(inner, inner.subscripts[0]).column)
    return std::nullopt;
  auto group = group_together(flow, {product, sum}, false);
  if (!group || !same_axes(group->front().axes, group->back().all_axes())) return std::nullopt;
  const Expr term = substitute(inner, group->front().renaming).value;
  const auto is_of_blocks = [&](auto& axis) {
    return mentions(term[0], axis) && mentions(term[1], axis);
  };
  if (!std::ranges::all_of(group->back().reduced, is_of_blocks)) return std::nullopt;
  group->front().is_nested = true;
  group->back().is_contraction = true;
  return group;
}

}  // namespace braze
