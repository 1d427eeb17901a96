#include "fusion/dataflow.h"

#include "fusion/stage_builder.h"
#include "fusion/unrounded_halves.h"
#include "ir/graph/access.h"
#include "ir/interruption.h"

namespace braze {
namespace {

/// The nodes that have a `uniform_value`, found without walking each chain of views many times.
std::vector<bool> find_uniform(const Graph& graph) {
  std::vector<bool> uniform(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    uniform[id] = is_view(graph[id].op) ? uniform[graph[id].operands[0]]
                                        : uniform_value(graph, id).has_value();
  }
  return uniform;
}

}  // namespace

Dataflow lower_to_stages(const Graph& graph, std::vector<bool> boundaries, const Target& machine) {
  Dataflow flow;
  StageContext context{graph,
                       std::vector<TensorId>(graph.size(), -1),
                       std::vector<int>(graph.size()),
                       find_uniform(graph),
                       flow.tensors,
                       machine.precision};
  const std::vector<bool> unrounded = find_unrounded_halves(graph, machine);
  const auto add_tensor = [&](Slot::Kind kind, NodeId id) {
    // Inputs and outputs are added first, in their order.
    const auto tensor = static_cast<TensorId>(flow.tensors.size());
    const bool is_port = kind == Slot::Kind::Input || kind == Slot::Kind::Output;
    flow.tensors.push_back(
        {kind, graph[id].dtype, graph[id].shape, id, graph[id].tensor, is_port ? tensor : -1});
    return tensor;
  };
  const auto add_stage = [&](auto build, NodeId id, TensorId target) {
    if (is_empty(graph[id])) return;
    BuiltStage built = build(context, static_cast<int>(flow.formulas.size()), id, target);
    flow.formulas.push_back(std::move(built.formula));
    flow.nodes.push_back(std::move(built.nodes));
  };
  const auto add_scatter = [&](NodeId id, TensorId target) {
    const NodeId x = graph[id].operands[0];
    if (is_empty(graph[graph[id].operands[1]])) return add_stage(build_stage, x, target);
    add_stage(build_stage, x, flow.initial[target] = add_tensor(Slot::Kind::Temporary, x));
    add_stage(build_scatter_stage, id, target);
  };

  const auto add_loop = [&](NodeId id, TensorId target) {
    if (is_empty(graph[id]) || graph[id].shape[0] == 1)
      return add_stage(build_stage, graph[id].operands[0], target);
    std::vector<TensorId>& operands = flow.loop_operands[target];
    for (const NodeId x : graph[id].operands) {
      TensorId tensor = context.tensor[x];
      if (operands.empty() || tensor < 0)
        add_stage(build_stage, x, tensor = add_tensor(Slot::Kind::Temporary, x));
      operands.push_back(tensor);
    }
    flow.initial[target] = operands[0];
    flow.formulas.push_back({target,
                             Position(graph[id].shape.size()),
                             {},
                             {},
                             {},
                             integer_literal(graph[id].dtype, 0)});
    flow.nodes.emplace_back();
  };

  for (const Port& input : graph.inputs) {
    context.tensor[input.node] = add_tensor(Slot::Kind::Input, input.node);
  }
  for (const Node& node : graph.nodes) {
    for (const NodeId operand : node.operands) ++context.use_count[operand];
  }
  std::vector<TensorId> copies;
  // An output that only reshapes a value which is stored anyway is where that value is stored.
  const auto can_hold_its_operand = [&](NodeId id) {
    if (graph[id].op != Op::Reshape || context.use_count[id] > 0 || context.tensor[id] >= 0)
      return false;
    const NodeId x = graph[id].operands[0];
    return boundaries[x] && context.tensor[x] < 0 && is_elementwise(graph[x].op) && !unrounded[x];
  };
  for (const Port& output : graph.outputs) {
    if (can_hold_its_operand(output.node)) {
      const NodeId x = graph[output.node].operands[0];
      context.tensor[x] = add_tensor(Slot::Kind::Output, x);
      boundaries[output.node] = false;
      continue;
    }
    const TensorId tensor = add_tensor(Slot::Kind::Output, output.node);
    const bool is_read_unrounded = unrounded[output.node] && context.use_count[output.node] > 0;
    if (boundaries[output.node] && context.tensor[output.node] < 0 && !is_read_unrounded) {
      context.tensor[output.node] = tensor;
    } else {
      copies.push_back(tensor);
    }
  }

  for (NodeId id = 0; id < graph.size(); ++id) {
    poll_interruption();
    if (graph[id].op == Op::Constant &&
        (boundaries[id] || !(context.is_uniform[id] || field_width(graph[id])))) {
      context.tensor[id] = add_tensor(Slot::Kind::Constant, id);
    } else if (boundaries[id]) {
      if (context.tensor[id] < 0) {
        context.tensor[id] = add_tensor(Slot::Kind::Temporary, id);
        if (unrounded[id]) flow.tensors.back().dtype = DType::F32;
      }
      if (graph[id].op == Op::Scatter) {
        add_scatter(id, context.tensor[id]);
      } else if (graph[id].op == Op::Recur) {
        add_loop(id, context.tensor[id]);
      } else {
        add_stage(build_stage, id, context.tensor[id]);
      }
    }
  }
  for (const TensorId copy : copies) add_stage(build_stage, flow.tensors[copy].node, copy);
  return flow;
}

}  // namespace braze
