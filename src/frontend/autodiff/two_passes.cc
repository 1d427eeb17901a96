#include "frontend/autodiff/two_passes.h"

#include <algorithm>
#include <cmath>

#include "frontend/autodiff/min_cut.h"
#include "frontend/passes/passes.h"
#include "frontend/passes/rewrite.h"
#include "ir/graph/symbols.h"
#include "target/node_cost.h"

namespace braze {
namespace {

/// Marks `ports` and all that is computed from them.
std::vector<bool> downstream(const Graph& graph, std::span<const Port> ports) {
  std::vector<bool> marked(graph.size());
  for (const Port& port : ports) marked[port.node] = true;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (std::ranges::any_of(graph[id].operands, [&](NodeId x) { return marked[x]; }))
      marked[id] = true;
  }
  return marked;
}

/// Marks `ports` and all that they need.
std::vector<bool> upstream(const Graph& graph, std::span<const Port> ports) {
  std::vector<NodeId> wanted;
  for (const Port& port : ports) wanted.push_back(port.node);
  return needed_nodes(graph, wanted);
}

const Port* port_of(std::span<const Port> ports, NodeId id) {
  const auto found = std::ranges::find(ports, id, &Port::node);
  return found == ports.end() ? nullptr : &*found;
}

/// The cut's capacities are whole numbers, so they count fractions of a cycle.
double capacity(double cycles) {
  constexpr double kUnitsPerCycle = 16;
  return std::ceil(cycles * kUnitsPerCycle);
}

double cost_to_repeat(const Graph& graph, const Node& node) {
  if (node.op == Op::Input || is_host(node.op)) return MinCut::kUncuttable;
  return capacity(compute_cycles(graph, node));
}

/// Marks the results that the forward pass saves, by a minimum cut. Each node is two vertices: its
/// computation and its result. The sink's side is the backward pass, so a cut between the two
/// vertices saves the result, and a cut before both recomputes it.
std::vector<bool> choose_saved(const Graph& graph, size_t inputs, size_t outputs) {
  const auto results = std::span(graph.outputs).first(outputs);
  const auto gradients = std::span(graph.outputs).subspan(outputs);
  std::vector<Port> sources = graph.inputs;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (!graph[id].regions.empty()) sources.push_back({"", id});
  }
  const std::vector<bool> varies = downstream(graph, sources);
  const std::vector<bool> needs_seeds = downstream(graph, std::span(graph.inputs).subspan(inputs));
  const std::vector<bool> is_forward = upstream(graph, results);
  const std::vector<bool> is_backward = upstream(graph, gradients);

  const auto computation = [](NodeId id) { return 2 * id + 2; };
  const auto result = [](NodeId id) { return 2 * id + 3; };
  MinCut cut(computation(graph.size()));
  for (const Port& gradient : gradients)
    cut.add_edge(result(gradient.node), MinCut::kSink, MinCut::kUncuttable);
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (!varies[id] || !is_backward[id]) continue;
    const Node& node = graph[id];
    for (const NodeId operand : node.operands)
      cut.add_edge(result(operand), computation(id), MinCut::kUncuttable);
    if (needs_seeds[id]) {
      cut.add_edge(computation(id), MinCut::kSink, MinCut::kUncuttable);
      continue;
    }
    // A node that only the backward pass needs runs once on either side, so it has no repeat cost.
    if (is_forward[id] || node.op == Op::Input || is_host(node.op))
      cut.add_edge(MinCut::kSource, computation(id), cost_to_repeat(graph, node));
    if (!has_elements(node)) {
      cut.add_edge(computation(id), result(id), MinCut::kUncuttable);
      continue;
    }
    const bool is_written =
        node.op == Op::Input || is_always_a_stage(node.op) || port_of(results, id) != nullptr;
    // A write to new memory moves each line twice, and the backward pass then reads it.
    cut.add_edge(computation(id), result(id),
                 capacity((is_written ? 1 : 3) * transfer_cycles(node)));
  }
  const std::vector<bool> is_early = cut.solve();
  std::vector<bool> is_saved(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id)
    is_saved[id] = is_early[computation(id)] && !is_early[result(id)];
  return is_saved;
}

/// Passes `backward` the symbols that `forward` knows, in place of the nodes that define them.
/// Those that no saved value has as a dimension go in a vector of their own.
void pass_symbols(Graph& forward, Graph& backward, const std::vector<bool>& needs_seeds) {
  std::vector<Index> hidden = symbols_of(forward);
  for (NodeId id = 0; id < forward.size(); ++id) {
    if (needs_seeds[id] || exported_symbols(forward[id]).empty()) continue;
    if (is_host(forward[id].op) && forward[id].op != Op::Setting)
      std::ranges::copy(exported_symbols(forward[id]), std::back_inserter(hidden));
    if (is_host(forward[id].op)) backward.nodes[id] = {Op::Iota, DType::I64, {0}};
  }
  const std::vector<Index> shown = symbols_of(backward);
  std::erase_if(hidden, [&](const Index& symbol) { return std::ranges::count(shown, symbol) > 0; });
  if (hidden.empty()) return;
  Node sizes{
      .op = Op::Sizes, .dtype = DType::I64, .shape = {std::ssize(hidden)}, .indices = hidden};
  const Node input{.op = Op::Input, .dtype = DType::I64, .shape = sizes.shape, .defines = hidden};
  forward.outputs.push_back({"saved sizes", append(forward, std::move(sizes))});
  backward.inputs.push_back({"saved sizes", append(backward, input)});
}

}  // namespace

TwoPasses split_passes(const Model& joint, size_t seeds, size_t gradients) {
  const Graph graph = remove_dead_code(
      merge_common_subexpressions(simplify(remove_dead_code(with_facts(Builder::of(joint))))));
  const size_t inputs = graph.inputs.size() - seeds;
  const size_t outputs = graph.outputs.size() - gradients;
  const std::vector<bool> is_saved = choose_saved(graph, inputs, outputs);

  Graph forward = graph;
  forward.inputs.resize(inputs);
  forward.outputs.resize(outputs);
  // The forward pass has checked the requirements.
  Graph backward{graph.nodes,
                 {graph.inputs.begin() + static_cast<ptrdiff_t>(inputs), graph.inputs.end()},
                 {graph.outputs.begin() + static_cast<ptrdiff_t>(outputs), graph.outputs.end()},
                 {}};
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (!is_saved[id]) continue;
    const Port* port = port_of(graph[id].op == Op::Input ? forward.inputs : forward.outputs, id);
    if (port == nullptr) port = &forward.outputs.emplace_back(fmt::format("saved {}", id), id);
    backward.inputs.push_back(*port);
    backward.nodes[id] = {Op::Input, graph[id].dtype, graph[id].shape};
  }
  pass_symbols(forward, backward, downstream(graph, std::span(graph.inputs).subspan(inputs)));
  return {Builder::model_of(remove_dead_code(forward)),
          Builder::model_of(remove_dead_code(backward))};
}

}  // namespace braze
