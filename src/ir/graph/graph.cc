#include "ir/graph/graph.h"

#include <algorithm>

namespace braze {

std::vector<Index> symbols_of(const Graph& graph) {
  std::vector<Index> symbols;
  for (const Port& input : graph.inputs) {
    for (const Index& size : graph[input.node].shape) {
      const Atom* atom = as_atom(size);
      if (atom && atom->kind == AtomKind::Symbol && std::ranges::count(symbols, size) == 0) {
        symbols.push_back(size);
      }
    }
  }
  return symbols;
}

NodeId skip_views(const Graph& graph, NodeId id) {
  while (is_view(graph[id].op)) id = graph[id].operands[0];
  return id;
}

std::optional<double> uniform_value(const Graph& graph, NodeId id) {
  const Node& node = graph[skip_views(graph, id)];
  if (node.op != Op::Constant || node.tensor.size() == 0) return std::nullopt;
  const auto bytes = node.tensor.bytes();
  const bool uniform = std::ranges::equal(bytes.subspan(size_of(node.dtype)),
                                          bytes.first(bytes.size() - size_of(node.dtype)));
  return uniform ? std::optional(node.tensor.real(0)) : std::nullopt;
}

bool takes_rows(const Graph& graph, const Node& node, size_t operand) {
  const Graph& body = *node.body;
  return graph[node.operands[operand]].shape.size() > body[body.inputs[operand].node].shape.size();
}

std::string type_of(const Node& node) {
  return fmt::format("{}{}", name_of(node.dtype), to_string(node.shape));
}

NodeId append(Graph& graph, Node node) {
  graph.nodes.push_back(std::move(node));
  return graph.size() - 1;
}

}  // namespace braze
