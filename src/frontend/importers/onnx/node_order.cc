#include "frontend/importers/onnx/node_order.h"

#include <unordered_map>

#include "ir/diagnostics.h"

namespace braze::onnx {
namespace {

/// The node that defines each value, or null for the graph's inputs and initialisers.
using Producers = std::unordered_map<std::string_view, const NodeProto*>;

Producers find_producers(const GraphProto& graph) {
  Producers producers;
  for (const ValueInfoProto& input : graph.inputs) {
    if (!producers.emplace(input.name, nullptr).second) {
      refuse("input '{}' is declared twice", input.name);
    }
  }
  for (const TensorProto& initializer : graph.initializers) {
    producers.emplace(initializer.name, nullptr);
  }
  for (const NodeProto& node : graph.nodes) {
    for (std::string_view output : node.outputs) {
      if (!output.empty() && !producers.emplace(output, &node).second) {
        refuse("{}: value '{}' is defined twice", describe(node), output);
      }
    }
  }
  return producers;
}

}  // namespace

std::string_view name_of(const NodeProto& node) {
  return node.name.empty() && !node.outputs.empty() ? node.outputs.front() : node.name;
}

std::string describe(const NodeProto& node) {
  return fmt::format("{} '{}'", node.op_type, name_of(node));
}

std::vector<const NodeProto*> dependency_order(const GraphProto& graph) {
  const Producers producers = find_producers(graph);
  // Depth first, on a stack of our own because a chain of nodes can be very long.
  struct Visit {
    const NodeProto* node;
    size_t next_input = 0;
  };
  std::vector<Visit> path;
  std::unordered_map<const NodeProto*, bool> finished;
  std::vector<const NodeProto*> order;
  for (const NodeProto& root : graph.nodes) {
    if (finished.emplace(&root, false).second) path.push_back({&root});
    while (!path.empty()) {
      const NodeProto& node = *path.back().node;
      const size_t next = path.back().next_input++;
      if (next == node.inputs.size() + node.captures.size()) {
        finished[&node] = true;
        order.push_back(&node);
        path.pop_back();
        continue;
      }
      const std::string_view input =
          next < node.inputs.size() ? node.inputs[next] : node.captures[next - node.inputs.size()];
      const auto producer = producers.find(input);
      if (producer == producers.end() || producer->second == nullptr) continue;
      if (finished.emplace(producer->second, false).second) {
        path.push_back({producer->second});
      } else if (!finished[producer->second]) {
        refuse("{}: the graph has a cycle through '{}'", describe(node), input);
      }
    }
  }
  return order;
}

}  // namespace braze::onnx
