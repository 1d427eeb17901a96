#include "ir/graph/regions.h"

#include <algorithm>

#include "ir/graph/symbols.h"

namespace braze {

std::span<const NodeId> region_operands(const Node& node, size_t region) {
  return std::span(node.operands)
      .subspan(region == 0 ? 0 : node.regions[0]->inputs.size(),
               node.regions[region]->inputs.size());
}

std::optional<Index> trip_count(const Node& loop) {
  const Index count = loop.indices[0] + loop.defines[0];
  const auto varies = [&](const Index& symbol) { return mentions(count, symbol); };
  return std::ranges::any_of(loop.defines, varies) ? std::nullopt : std::optional(count);
}

bool depends_on_exports(const Shape& shape, const Node& node) {
  return std::ranges::any_of(exported_symbols(node), [&](const Index& symbol) {
    return std::ranges::any_of(shape, [&](const Index& size) { return mentions(size, symbol); });
  });
}

Substitution with_exported(const Node& node, std::span<const Index> values) {
  Substitution substitution;
  for (size_t i = 0; const Index& symbol : exported_symbols(node))
    substitution.emplace(name_of(symbol), values[i++]);
  return substitution;
}

NodeId with_shape(Graph& graph, NodeId id, const Shape& shape) {
  // A slice keeps each subscript as it is, where a reshape or a broadcast would need arithmetic.
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (graph[id].shape[axis] == shape[axis]) continue;
    Node view{Op::Slice, graph[id].dtype, graph[id].shape, {id}, {axis}, {0}};
    view.shape[axis] = shape[axis];
    id = append(graph, std::move(view));
  }
  return id;
}

}  // namespace braze
