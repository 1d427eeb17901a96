#include <algorithm>

#include "frontend/autodiff/gradients.h"
#include "frontend/autodiff/region_rules.h"
#include "frontend/ops/control_flow.h"
#include "frontend/ops/movement.h"
#include "ir/graph/regions.h"

namespace braze {
namespace {

/// The gradient for each of `variables`, which are operands, if the region `number` ran.
std::vector<Value> gradients_within(const RegionSeeds& at, size_t number,
                                    const std::vector<NodeId>& variables) {
  Builder& builder = Builder::of(at.node);
  const Node node = builder.node(at.node);
  std::map<NodeId, Value> aliases;
  std::vector<Value> xs;
  xs.reserve(variables.size());
  for (const NodeId id : variables)
    xs.push_back(aliases.emplace(id, alias(builder.value(id))).first->second);

  RegionCopy copy(at.node, number);
  const Graph& region = copy.graph();
  for (size_t i = 0; const NodeId id : region_operands(node, number))
    copy.set(region.inputs[i++].node, aliases.contains(id) ? aliases.at(id) : builder.value(id));
  for (NodeId id = 0; id < region.size(); ++id) {
    if (!copy.has(id)) copy.add(id);
  }
  std::vector<Value> ys, seeds;
  for (const auto& [result, seed] : at.seeds) {
    ys.push_back(copy[region.outputs[result].node]);
    seeds.push_back(assuming_shape(seed, ys.back().shape()));
  }
  std::vector<Value> gradients;
  for (const std::optional<Value>& gradient : gradients_if_any(ys, xs, seeds)) {
    const Value& x = xs[gradients.size()];
    gradients.push_back(gradient ? assuming_shape(*gradient, x.shape()) : filled(x, x.shape(), 0));
  }
  return gradients;
}

}  // namespace

std::vector<std::optional<Value>> branch_gradients(const RegionSeeds& at) {
  Builder& builder = Builder::of(at.node);
  const Node node = builder.node(at.node);
  std::vector<NodeId> variables;
  std::vector<size_t> positions;
  for (size_t i = 0; i < node.operands.size(); ++i) {
    if (!at.wanted[i] || std::ranges::count(variables, node.operands[i]) > 0) continue;
    variables.push_back(node.operands[i]);
    positions.push_back(i);
  }
  const auto branch = [&](size_t number) {
    return [&, number] {
      std::vector<Value> gradients = gradients_within(at, number, variables);
      for (const Requirement& requirement : node.regions[number]->requirements)
        builder.facts().require(requirement);
      return gradients;
    };
  };
  const std::vector<Value> found = branch_on(builder, node.indices[0], branch(0), branch(1));
  std::vector<std::optional<Value>> gradients(node.operands.size());
  for (size_t i = 0; i < found.size(); ++i) gradients[positions[i]] = found[i];
  return gradients;
}

}  // namespace braze
