#include <algorithm>

#include "frontend/passes/node_writer.h"
#include "frontend/passes/passes.h"
#include "frontend/passes/rewrite.h"
#include "ir/dtype.h"
#include "ir/graph/access.h"
#include "ir/graph/regions.h"
#include "ir/graph/symbols.h"

namespace braze {
namespace {

/// Marks the scatters that turn an input into an output, and all that is computed from them.
std::vector<bool> find_updated(const Graph& graph) {
  std::vector<bool> is_updated(graph.size());
  for (const Port& output : graph.outputs) {
    // A model that asks for an update accepts, as eager frameworks do, that a fault may cut it
    // short.
    if (output.updates >= 0) continue;
    std::vector<NodeId> scatters;
    NodeId id = skip_views(graph, output.node);
    for (; graph[id].op == Op::Scatter; id = skip_views(graph, graph[id].operands[0]))
      scatters.push_back(id);
    // A cache that may grow is lengthened first.
    if (is_padding(graph, graph[id])) id = skip_views(graph, graph[id].operands[0]);
    for (const NodeId scatter : scatters) is_updated[scatter] = graph[id].op == Op::Input;
  }
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (std::ranges::any_of(graph[id].operands, [&](NodeId x) { return is_updated[x]; }))
      is_updated[id] = true;
  }
  return is_updated;
}

/// An operand whose values may make a kernel fault.
struct Hazard {
  NodeId user;
  NodeId operand;
  /// The size of the axis that it indexes, or nothing for a divisor.
  std::optional<Index> limit;
};

std::vector<Hazard> find_hazards(const Graph& graph) {
  std::vector<Hazard> hazards;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if ((node.op == Op::Div || node.op == Op::Rem) && is_integer(node.dtype) &&
        uniform_value(graph, node.operands[1]).value_or(0) == 0)
      hazards.push_back({id, node.operands[1], std::nullopt});
    if (node.op != Op::Gather && node.op != Op::Scatter) continue;
    auto subscript = node.operands.begin() + (node.op == Op::Gather ? 1 : 2);
    for (size_t axis = 0; axis < node.axes.size(); ++axis) {
      if (node.axes[axis] < 0)
        hazards.push_back({id, *subscript++, graph[node.operands[0]].shape[axis]});
    }
  }
  return hazards;
}

/// Appends an int64 vector of one element, which cannot be computed without meeting any fault that
/// `hazard` would cause.
NodeId append_probe(Graph& graph, const Hazard& hazard) {
  const Node& user = graph[hazard.user];
  NodeWriter writer(graph, user.origin.empty() ? std::string(info(user.op).name) : user.origin);
  NodeId x = hazard.operand;
  const Index is_used = min(product(graph[x].shape), 1);
  while (graph[x].op == Op::Broadcast || graph[x].op == Op::Reshape) x = graph[x].operands[0];
  const Index count = product(graph[x].shape);
  x = with_shape(graph, writer.reshape(x, {count}), {count * is_used});
  const Shape shape = graph[x].shape;
  const NodeId tried =
      hazard.limit ? writer.derive(Op::Gather, shape,
                                   {writer.add({Op::Iota, DType::I64, {*hazard.limit}}), x}, {-1})
                   : writer.binary(Op::Div, x, x);
  return writer.reduce(Op::Add, writer.cast(tried, DType::I64), {0});
}

/// A region with the inputs of `graph`, which makes all of its checks and computes nothing else.
/// Its one size is not negative.
Graph checks_of(Graph graph, const std::vector<Hazard>& hazards) {
  NodeWriter writer(graph, "the checks before an update in place");
  const NodeId zero = writer.filled(DType::I64, {1}, 0);
  NodeId total = zero;
  for (const Hazard& hazard : hazards)
    total = writer.binary(Op::Add, total, append_probe(graph, hazard));
  Node read = host_node(Op::SizeOf);
  read.operands = {writer.cast(writer.elementwise(Op::Lt, DType::Bool, {total, zero}), DType::I64)};
  read.defines = {symbol("$probed", {0, 1})};
  graph.sizes = read.defines;
  writer.add(std::move(read));
  // Each size has to be read, for its range to be checked.
  for (const Index& size : computed_symbols(graph)) graph.sizes[0] = graph.sizes[0] + size % 2;
  graph.outputs.clear();
  return graph;
}

}  // namespace

Graph check_before_updating(const Graph& graph) {
  const std::vector<bool> is_updated = find_updated(graph);
  const std::vector<Hazard> hazards = find_hazards(graph);
  bool is_possible = std::ranges::any_of(is_updated, std::identity()) &&
                     std::ranges::none_of(hazards, [&](auto& h) { return is_updated[h.operand]; });
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (!graph[id].regions.empty() || (graph[id].op == Op::SizeOf && is_updated[id]))
      is_possible = false;
  }
  if (!is_possible) return graph;

  // The inputs and the settings come first, so that the branch can precede all the rest.
  Graph result{{}, graph.inputs, graph.outputs, graph.requirements};
  Graph checks = checks_of(graph, hazards);
  std::vector<NodeId> renamed(graph.size(), -1);
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (graph[id].op != Op::Input && graph[id].op != Op::Setting) continue;
    renamed[id] = append(result, graph[id]);
    checks.nodes[id].defines.clear();
  }
  Node shares = host_node(Op::Setting);
  shares.number = static_cast<int>(Setting::Shares);
  shares.defines = {symbol("$shares", {0, 1})};
  Node branch = host_node(Op::If);
  for (Port& input : result.inputs) branch.operands.push_back(input.node = renamed[input.node]);
  branch.indices = shares.defines;
  branch.defines = {symbol("$checked", {})};
  branch.regions = {std::make_shared<Graph>(remove_dead_code(checks)),
                    std::make_shared<Graph>(Graph{{}, {}, {}, {}, {0}})};
  // This always holds, and only keeps the branch from being dead code.
  result.requirements.push_back({branch.defines[0], "the checks before an update in place"});
  append(result, std::move(shares));
  append(result, std::move(branch));
  append_rest(result, graph, std::move(renamed));
  return result;
}

}  // namespace braze
