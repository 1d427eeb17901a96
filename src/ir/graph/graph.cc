#include "ir/graph/graph.h"

#include <algorithm>

#include "ir/diagnostics.h"

namespace braze {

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

std::string type_of(const Node& node) {
  return fmt::format("{}{}", name_of(node.dtype), to_string(node.shape));
}

Digest digest_of(const Node& node) {
  Digest digest;
  digest.add(static_cast<int64_t>(node.op)).add(static_cast<int64_t>(node.dtype));
  digest.add(static_cast<int64_t>(node.combiner)).add(node.step).add(node.number);
  digest.add(std::as_bytes(std::span(node.axes)));
  for (const auto* list : {&node.shape, &node.indices}) {
    digest.add(std::ssize(*list));
    for (const Index& e : *list) digest.add(Polynomial::digest(e));
  }
  return digest;
}

NodeId append(Graph& graph, Node node) {
  graph.nodes.push_back(std::move(node));
  return graph.size() - 1;
}

void declare_update(const Graph& graph, std::string_view input, Port& output) {
  const auto found = std::ranges::find(graph.inputs, input, &Port::name);
  if (found == graph.inputs.end() || graph[found->node].dtype != graph[output.node].dtype)
    refuse("output '{}' updates '{}', which is no input of its dtype", output.name, input);
  output.updates = static_cast<int>(found - graph.inputs.begin());
}

}  // namespace braze
