#include "fusion/narrow_products.h"

#include "target/tensor_cores.h"

namespace braze {

std::optional<std::array<NodeId, 2>> find_widenings(const Graph& graph, const Node& node,
                                                    const Target& target) {
  const DType sum = arithmetic_type(node.dtype);
  const std::array casts = {skip_views(graph, node.operands[0]),
                            skip_views(graph, node.operands[1])};
  const auto source = [&](NodeId id) {
    return graph[id].op == Op::Cast ? graph[graph[id].operands[0]].dtype : node.dtype;
  };
  if (source(casts[0]) != node.dtype &&
      find_matrix_instruction(source(casts[0]), source(casts[1]), node.dtype, target) != nullptr)
    return casts;
  if (find_matrix_instruction(node.dtype, node.dtype, sum, target) != nullptr) return {{-1, -1}};
  return std::nullopt;
}

}  // namespace braze
