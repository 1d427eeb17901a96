#include "fusion/unrounded_halves.h"

#include <algorithm>

#include "fusion/narrow_products.h"
#include "ir/dtype.h"

namespace braze {
namespace {

/// Whether each element of `node` is one of its operands' elements, apart from its sign.
bool only_selects(const Node& node) {
  const Op op = node.op == Op::Reduce || node.op == Op::Scan ? node.combiner : node.op;
  return is_view(op) || op == Op::Concat || op == Op::Gather || op == Op::Select || op == Op::Min ||
         op == Op::Max || op == Op::Neg || op == Op::Abs;
}

/// The nodes that products, scatters and regions need in their own dtype.
std::vector<bool> find_narrow(const Graph& graph, const Target& target) {
  std::vector<bool> narrow(graph.size());
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    const Node& node = graph[id];
    if (node.op == Op::Scatter) narrow[id] = true;
    if (node.op == Op::Dot || is_host(node.op) || (is_view(node.op) && narrow[id])) {
      narrow[id] = true;
      for (const NodeId operand : node.operands) narrow[operand] = true;
    }
    const auto widenings = node.op == Op::Dot ? find_widenings(graph, node, target) : std::nullopt;
    for (const NodeId cast : widenings.value_or(std::array{-1, -1})) {
      if (cast >= 0) narrow[graph[cast].operands[0]] = true;
    }
  }
  return narrow;
}

}  // namespace

std::vector<bool> find_unrounded_halves(const Graph& graph, const Target& target) {
  const std::vector<bool> narrow = find_narrow(graph, target);
  std::vector<bool> unrounded(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (!is_half(node.dtype) || node.operands.empty() || is_explicit_cast(node) || narrow[id])
      continue;
    // A product's result is not rounded if it stays within its kernel.
    const auto has_more_bits = [&](NodeId x) { return unrounded[x] || graph[x].op == Op::Dot; };
    unrounded[id] = !only_selects(node) || std::ranges::any_of(node.operands, has_more_bits);
  }
  return unrounded;
}

}  // namespace braze
