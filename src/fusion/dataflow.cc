#include "fusion/dataflow.h"

#include <algorithm>

#include "fusion/stage_builder.h"
#include "fusion/unrounded_halves.h"
#include "ir/graph/access.h"
#include "ir/graph/regions.h"
#include "ir/graph/symbols.h"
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

class Lowering {
 public:
  Lowering(const Graph& graph, std::vector<bool> boundaries, bool is_region, const Target& machine)
      : graph_(graph),
        boundaries_(std::move(boundaries)),
        is_region_(is_region),
        unrounded_(find_unrounded_halves(graph, machine)),
        context_{graph,
                 std::vector<TensorId>(graph.size(), -1),
                 std::vector<int>(graph.size()),
                 find_uniform(graph),
                 flow_.tensors,
                 machine.precision} {
    for (const Node& node : graph.nodes) {
      for (const NodeId operand : node.operands) ++context_.use_count[operand];
    }
  }

  Dataflow run() && {
    for (const Port& input : graph_.inputs)
      context_.tensor[input.node] = add_tensor(Slot::Kind::Input, input.node);
    std::vector<TensorId> copies;
    for (const Port& output : graph_.outputs) {
      add_output(output.node, copies);
      flow_.tensors.back().updates = output.updates;
    }
    for (NodeId id = 0; id < graph_.size(); ++id) {
      poll_interruption();
      add_node(id);
    }
    for (const TensorId copy : copies) add_stage(build_stage, flow_.tensors[copy].node, copy);
    return std::move(flow_);
  }

 private:
  TensorId add_tensor(Slot::Kind kind, NodeId id) {
    // Inputs and outputs are added first, in their order.
    const auto tensor = static_cast<TensorId>(flow_.tensors.size());
    const bool is_port = kind == Slot::Kind::Input || kind == Slot::Kind::Output;
    const Node& node = graph_[id];
    flow_.tensors.push_back({kind, node.dtype, node.shape, id, node.tensor, is_port ? tensor : -1});
    return tensor;
  }

  TensorId add_part(NodeId id, TensorId whole) {
    const TensorId part = add_tensor(Slot::Kind::Part, id);
    flow_.tensors[part].whole = whole;
    return part;
  }

  void add_stage(BuiltStage built) {
    flow_.formulas.push_back(std::move(built.formula));
    flow_.nodes.push_back(std::move(built.nodes));
    flow_.epochs.push_back(epoch_);
  }

  void add_stage(decltype(build_stage) build, NodeId id, TensorId target) {
    if (!is_empty(graph_[id]))
      add_stage(build(context_, static_cast<int>(flow_.formulas.size()), id, target));
  }

  /// Whether the Result `node` can be written to memory that is reserved only once, and that the
  /// run does not own.
  [[nodiscard]] bool can_be_a_port(const Node& node) const {
    const Node& source = graph_[node.operands[0]];
    if (source.op == Op::While && node.number < source.number) return false;
    // Only an If of the model's own graph can allocate an output, once it knows the shape.
    return !depends_on_exports(node.shape, source) || (source.op == Op::If && !is_region_);
  }

  /// Adds the output's tensor to `copies`, unless the node can be computed in it.
  void add_output(NodeId id, std::vector<TensorId>& copies) {
    const Node& node = graph_[id];
    // An output that only reshapes a value which is stored anyway is where that value is stored.
    if (node.op == Op::Reshape && context_.use_count[id] == 0 && context_.tensor[id] < 0) {
      const NodeId x = node.operands[0];
      if (boundaries_[x] && context_.tensor[x] < 0 && is_elementwise(graph_[x].op) &&
          !unrounded_[x] && !has_definitions_) {
        context_.tensor[x] = add_tensor(Slot::Kind::Output, x);
        boundaries_[id] = false;
        return;
      }
    }
    const TensorId tensor = add_tensor(Slot::Kind::Output, id);
    const bool is_read_unrounded = unrounded_[id] && context_.use_count[id] > 0;
    if (boundaries_[id] && context_.tensor[id] < 0 && !is_read_unrounded &&
        (node.op != Op::Result || can_be_a_port(node))) {
      context_.tensor[id] = tensor;
    } else {
      copies.push_back(tensor);
    }
  }

  void add_node(NodeId id) {
    const Node& node = graph_[id];
    TensorId& tensor = context_.tensor[id];
    if (node.op == Op::Constant &&
        (boundaries_[id] || !(context_.is_uniform[id] || field_width(node)))) {
      tensor = add_tensor(Slot::Kind::Constant, id);
      return;
    }
    if (!boundaries_[id] || node.op == Op::Setting) return;
    if (tensor < 0) {
      tensor = add_tensor(Slot::Kind::Temporary, id);
      if (unrounded_[id]) flow_.tensors.back().dtype = DType::F32;
    }
    if (node.op == Op::Scatter) return add_scatter(id, tensor);
    if (node.op == Op::Result) return add_result(node, tensor);
    if (is_host(node.op)) return add_host_op(node, tensor);
    add_stage(build_stage, id, tensor);
  }

  void add_scatter(NodeId id, TensorId target) {
    const NodeId x = graph_[id].operands[0];
    if (is_empty(graph_[graph_[id].operands[1]])) return add_stage(build_stage, x, target);
    const TensorId before = add_part(x, target);
    flow_.awaited[target] = {before};
    NodeId source = x;
    if (is_padding(graph_, graph_[x])) source = graph_[x].operands[0];
    while (graph_[source].op == Op::Reshape) source = graph_[source].operands[0];
    const Op op = graph_[source].op;
    if (op == Op::Input || op == Op::Scatter || op == Op::Result)
      flow_.avoidable_copies.insert(before);
    add_stage(build_stage, x, before);
    add_stage(build_scatter_stage, id, target);
  }

  void add_placeholder(TensorId target, std::vector<TensorId> awaited) {
    flow_.awaited[target] = std::move(awaited);
    const Slot& slot = flow_.tensors[target];
    add_stage(
        {{target, Position(slot.shape.size()), {}, {}, {}, integer_literal(slot.dtype, 0)}, {}});
  }

  void add_host_op(const Node& node, TensorId target) {
    std::vector<TensorId> operands;
    for (const NodeId x : node.operands) {
      // A loop changes what it carries, so that needs memory of its own.
      TensorId tensor = std::ssize(operands) < node.number ? -1 : context_.tensor[x];
      if (tensor < 0) add_stage(build_stage, x, tensor = add_tensor(Slot::Kind::Temporary, x));
      operands.push_back(tensor);
    }
    if (!node.regions.empty()) flow_.results[target].assign(node.regions[0]->outputs.size(), -1);
    add_placeholder(target, std::move(operands));
    if (exported_symbols(node).empty()) return;
    flow_.definers.insert(target);
    ++epoch_;
  }

  void add_result(const Node& node, TensorId target) {
    const TensorId source = context_.tensor[node.operands[0]];
    flow_.results.at(source)[node.number] = target;
    if (node.number < graph_[node.operands[0]].number) {
      flow_.tensors[target].kind = Slot::Kind::Part;
      flow_.tensors[target].whole = flow_.awaited.at(source)[node.number];
    }
    add_placeholder(target, {source});
  }

  const Graph& graph_;
  std::vector<bool> boundaries_;
  bool is_region_;
  /// If sizes are computed, an output's shape may be known only after its operand is written.
  bool has_definitions_ = std::ranges::any_of(graph_.nodes, [](const Node& node) {
    return is_host(node.op) && !exported_symbols(node).empty();
  });
  std::vector<bool> unrounded_;
  Dataflow flow_;
  StageContext context_;
  int epoch_ = 0;
};

}  // namespace

Dataflow lower_to_stages(const Graph& graph, std::vector<bool> boundaries, bool is_region,
                         const Target& machine) {
  return Lowering(graph, std::move(boundaries), is_region, machine).run();
}

}  // namespace braze
