#include "frontend/builder/region_builder.h"

#include <algorithm>
#include <set>
#include <utility>

#include "ir/diagnostics.h"
#include "ir/graph/regions.h"
#include "ir/graph/symbols.h"
#include "ir/limits.h"

namespace braze {

RegionBuilder::RegionBuilder(Builder& builder, const std::optional<Index>& step)
    : builder_(builder),
      first_(builder.graph().size()),
      outer_loops_(builder.steps_.size()),
      outer_facts_(builder.facts()),
      outer_sizes_(builder.computed_sizes().symbols) {
  if (builder.depth_ >= kDeepestRegion)
    refuse("branches and loops are nested more than {} deep", kDeepestRegion);
  ++builder.depth_;
  if (step) builder.steps_.push_back(*step);
  builder.facts_ = outer_facts_.nested();
}

RegionBuilder::~RegionBuilder() {
  builder_.sealed_.resize(builder_.graph().size());
  for (NodeId id = first_; id < builder_.graph().size(); ++id) {
    if (is_own(id)) builder_.sealed_[id] = true;
  }
  builder_.facts_ = std::move(outer_facts_);
  builder_.computed_sizes().symbols = std::move(outer_sizes_);
  builder_.steps_.resize(outer_loops_);
  --builder_.depth_;
}

Value RegionBuilder::parameter(DType dtype, const Shape& shape) {
  Value value = builder_.add({Op::Input, dtype, shape});
  parameters_.push_back(builder_.id(value));
  return value;
}

// An importer makes constants, settings and some inputs when it first needs them, wherever that is.
bool RegionBuilder::is_own(NodeId id) const {
  const Op op = builder_.graph()[id].op;
  if (op == Op::Input) return std::ranges::count(parameters_, id) > 0;
  return id >= first_ && op != Op::Constant && op != Op::Setting;
}

Region RegionBuilder::finish(const std::vector<Value>& results) {
  const Graph& model = builder_.graph();
  const Derivatives& derivatives = builder_.derivatives();
  std::set<NodeId> needed;
  for (const Value& result : results) needed.insert(builder_.id(result));
  for (NodeId id = model.size() - 1; id >= first_; --id) {
    if (!is_own(id) || builder_.is_sealed(id)) continue;
    if (!exported_symbols(model[id]).empty()) needed.insert(id);
    if (!needed.contains(id)) continue;
    needed.insert(model[id].operands.begin(), model[id].operands.end());
    if (const Derivative* derivative = derivatives.find(id))
      needed.insert(derivative->operands.begin(), derivative->operands.end());
  }

  Region region{{}, {}, {}, builder_.facts()};
  Graph& graph = region.graph;
  const auto settle = [&](const Index& e) { return region.facts.settle(e); };
  std::map<NodeId, NodeId> renamed;
  const auto add_input = [&](NodeId id) {
    if (!has_elements(model[id]))
      refuse(
          "a gradient that is taken within a branch or a loop cannot pass through an outer loop");
    // The input has the sizes that the outer graph knows it by.
    Shape shape = outer_facts_.resolve(model[id].shape);
    const NodeId input = append(graph, {Op::Input, model[id].dtype, shape});
    graph.inputs.push_back({std::to_string(graph.inputs.size()), input});
    std::ranges::transform(shape, shape.begin(), settle);
    renamed[id] = with_shape(graph, input, shape);
  };
  std::ranges::for_each(parameters_, add_input);
  for (const NodeId id : needed) {
    if (renamed.contains(id)) continue;
    if (!is_own(id) && model[id].op != Op::Constant) {
      add_input(region.captures.emplace_back(id));
      continue;
    }
    Node node = map_indices(model[id], settle);
    for (NodeId& operand : node.operands) operand = renamed.at(operand);
    const NodeId copy = renamed[id] = append(graph, std::move(node));
    if (const auto inner = derivatives.of_regions.find(id); inner != derivatives.of_regions.end())
      region.derivatives.of_regions[copy] = inner->second;
    if (const Derivative* derivative = is_own(id) ? derivatives.find(id) : nullptr) {
      for (NodeId& operand : (region.derivatives.of_nodes[copy] = *derivative).operands)
        operand = renamed.at(operand);
    }
  }
  for (const Value& result : results)
    graph.outputs.push_back({std::to_string(graph.outputs.size()), renamed[builder_.id(result)]});
  graph.requirements = region.facts.requirements();
  return region;
}

}  // namespace braze
