#include <algorithm>

#include "frontend/builder/contents.h"
#include "frontend/passes/node_writer.h"
#include "frontend/passes/passes.h"
#include "frontend/passes/rewrite.h"
#include "ir/graph/access.h"

namespace braze {
namespace {

/// Whether `node` is a reshape that joins axes of a strided view. A kernel would have to walk them
/// as separate loops, each of which may be too short for a vector.
bool joins_strided_axes(const Graph& graph, const Node& node) {
  NodeId id = node.operands[0];
  if (node.op != Op::Reshape || !joins_axes(graph[id].shape, node.shape)) return false;
  while (graph[id].op == Op::Reshape || graph[id].op == Op::Slice) id = graph[id].operands[0];
  return graph[id].op == Op::Strided;
}

}  // namespace

Graph fold_constants(const Graph& graph, int64_t fewest_kept_narrow) {
  return rewrite(graph, [&](Graph& result, Node node, NodeId) {
    // Most views stay: they cost a kernel nothing, and folding them would copy weights.
    if (node.operands.empty() || (is_view(node.op) && !joins_strided_axes(result, node)))
      return append(result, std::move(node));
    bool foldable = true;
    int64_t elements_read = 0;
    for (const NodeId operand : node.operands) {
      const Node& source = result[skip_views(result, operand)];
      foldable = foldable && source.op == Op::Constant;
      elements_read += source.tensor.size();
    }
    const bool widens = node.op == Op::Cast &&
                        size_of(result[node.operands[0]].dtype) < std::min(size_of(node.dtype), 4);
    if (widens && elements_read >= fewest_kept_narrow && !uniform_value(result, node.operands[0]))
      foldable = false;
    // A pass widens an operand only for an instruction that takes it narrow.
    if (widens && node.within == kPassOperator) foldable = false;
    const auto is_modest = [&](const Shape& shape) {
      return prove_at_most(product(shape), elements_read);
    };
    if (foldable && is_modest(node.shape) && std::ranges::all_of(node.operands, [&](NodeId id) {
          return is_modest(result[id].shape);
        })) {
      Graph values;
      Node direct = node;
      for (NodeId& operand : direct.operands) operand = append_value(values, result, operand);
      node = fold_node(values, direct).value_or(node);
    }
    return append(result, std::move(node));
  });
}

}  // namespace braze
