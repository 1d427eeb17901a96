#include "frontend/autodiff/loop_rule.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "braze/ops.h"
#include "frontend/autodiff/gradients.h"
#include "frontend/builder/builder.h"
#include "frontend/ops/control_flow.h"
#include "frontend/ops/movement.h"

namespace braze {
namespace {

struct StepNodes {
  LoopStep step;
  /// The nodes between the parameters and the next state, in order.
  std::vector<NodeId> varying;
  /// The nodes that `varying` reads, and that are the same at every step.
  std::vector<NodeId> fixed;
};

/// The node's custom derivative, if it is elementwise. No other kind stays valid once the operands
/// gain an axis for the steps.
const Derivative* elementwise_derivative(const Builder& builder, NodeId id) {
  const Derivative* derivative = builder.derivative(id);
  return derivative != nullptr && derivative->reach == Reach::Element ? derivative : nullptr;
}

StepNodes nodes_of(const Builder& builder, const LoopStep& step) {
  const Graph& graph = builder.graph();
  const std::set parameters(step.parameters.begin(), step.parameters.end());
  std::set varies = parameters;
  for (NodeId id = *parameters.begin(); id <= step.next; ++id) {
    if (std::ranges::any_of(graph[id].operands, [&](NodeId x) { return varies.contains(x); }))
      varies.insert(id);
  }
  StepNodes nodes{step, {}, {}};
  for (std::set needed = {step.next}; !needed.empty();) {
    const NodeId id = needed.extract(std::prev(needed.end())).value();
    if (parameters.contains(id)) continue;
    (varies.contains(id) ? nodes.varying : nodes.fixed).push_back(id);
    if (!varies.contains(id)) continue;
    needed.insert(graph[id].operands.begin(), graph[id].operands.end());
    if (const Derivative* derivative = elementwise_derivative(builder, id))
      needed.insert(derivative->operands.begin(), derivative->operands.end());
  }
  std::ranges::reverse(nodes.varying);
  return nodes;
}

/// A loop's step, computed for all iterations at once along a new first axis.
class AllSteps {
 public:
  /// `operands` has a sequence for each parameter, and then each fixed value.
  AllSteps(const StepNodes& nodes, const std::vector<Value>& operands)
      : builder_(Builder::of(operands[0])), steps_(operands[0].dim(0)) {
    auto operand = operands.begin();
    for (const NodeId id : nodes.step.parameters) sequences_.emplace(id, *operand++);
    for (const NodeId id : nodes.fixed) fixed_.emplace(id, *operand++);
    for (const NodeId id : nodes.varying) add(id);
  }

  Value operator[](NodeId id) const {
    if (!fixed_.contains(id)) return sequences_.at(id);
    return broadcast_to(fixed_.at(id), with_steps(fixed_.at(id).shape()));
  }

 private:
  [[nodiscard]] Shape with_steps(Shape shape) const {
    shape.insert(shape.begin(), steps_);
    return shape;
  }

  /// Whether `node` can read this operand with no axis for the steps.
  [[nodiscard]] bool shares(const Node& node, size_t operand) const {
    const auto fixed = fixed_.find(node.operands[operand]);
    if (fixed == fixed_.end()) return false;
    return (node.op == Op::Dot && operand == 1 && fixed->second.rank() == depth_rank(node) + 1) ||
           (node.op == Op::Gather && operand == 0);
  }

  void add(NodeId id) {
    Node node = builder_.graph()[id];
    node.shape = with_steps(node.shape);
    for (int& axis : node.axes) axis += axis >= 0 ? 1 : 0;
    if (node.op == Op::Transpose || node.op == Op::Strided || node.op == Op::Scatter ||
        (node.op == Op::Gather && !shares(node, 0))) {
      node.axes.insert(node.axes.begin(), 0);
    }
    if (node.op == Op::Strided) node.indices.insert(node.indices.begin(), 1);
    for (size_t i = 0; i < node.operands.size(); ++i) {
      NodeId& operand = node.operands[i];
      operand = builder_.id(shares(node, i) ? fixed_.at(operand) : (*this)[operand]);
    }

    std::optional<Derivative> derivative;
    if (const Derivative* own = elementwise_derivative(builder_, id)) {
      derivative = *own;
      for (NodeId& operand : derivative->operands) operand = builder_.id((*this)[operand]);
    }
    const Value sequence = builder_.add(std::move(node));
    if (derivative) builder_.set_derivative(sequence, std::move(*derivative));
    sequences_.emplace(id, sequence);
  }

  Builder& builder_;
  Index steps_;
  std::map<NodeId, Value> sequences_;
  std::map<NodeId, Value> fixed_;
};

/// The total gradient for every state. `seed` is the part that comes from outside the loop.
Value state_gradients(const StepNodes& nodes, const AllSteps& all, const Value& seed) {
  Builder& builder = Builder::of(seed);
  const Index steps = seed.dim(0) - 1;
  const Value seeds = slice(seed, 0, 0, steps);
  const Value later = row_parameter(seed);
  const Value direct = row_parameter(seeds);
  std::vector<NodeId> parameters = {builder.id(later), builder.id(direct)};
  std::vector<Value> operands = {at_position(seed, 0, steps), reversed(seeds, 0)};

  // Matrix products are computed once for all steps, and the backward loop reads them. Other nodes
  // are cheaper to recompute.
  std::vector<NodeId> read = nodes.step.parameters;
  std::ranges::copy_if(nodes.varying, std::back_inserter(read),
                       [&](NodeId id) { return builder.graph()[id].op == Op::Dot; });
  for (const NodeId id : read) {
    parameters.push_back(id);
    operands.push_back(reversed(all[id], 0));
  }
  const auto passed = gradients_if_any({builder.value(nodes.step.next)},
                                       {builder.value(nodes.step.parameters[0])}, {later})[0];
  const NodeId next = builder.id(passed ? direct + *passed : direct);
  return reversed(repeat(operands, steps, {parameters, next}), 0);
}

Gradients of_loop(const StepNodes& nodes, const Backward& at) {
  const Index steps = at.result.dim(0) - 1;
  std::vector<Value> operands = {slice(at.result, 0, 0, steps)};
  for (const Value& operand : std::span(at.operands).subspan(1)) operands.push_back(alias(operand));
  const AllSteps all(nodes, operands);
  const Value states = state_gradients(nodes, all, at.seed);

  std::vector<Value> wanted;
  for (size_t i = 1; i < operands.size(); ++i) {
    if (at.wanted[i]) wanted.push_back(operands[i]);
  }
  const auto found = gradients_if_any({all[nodes.step.next]}, wanted, {slice(states, 0, 1, steps)});
  Gradients gradients = {at_position(states, 0, 0)};
  auto gradient = found.begin();
  for (size_t i = 1; i < operands.size(); ++i)
    gradients.emplace_back(at.wanted[i] ? *gradient++ : std::nullopt);
  return gradients;
}

}  // namespace

void add_loop_derivatives(Builder& builder) {
  for (BuiltLoop& loop : std::exchange(builder.new_loops(), {})) {
    const StepNodes nodes = nodes_of(builder, loop.step);
    loop.operands.insert(loop.operands.end(), nodes.fixed.begin(), nodes.fixed.end());
    const auto rule = [nodes](const Backward& at) { return of_loop(nodes, at); };
    builder.set_derivative(builder.value(loop.states),
                           {std::move(loop.operands), rule, Reach::Anywhere});
  }
}

}  // namespace braze
