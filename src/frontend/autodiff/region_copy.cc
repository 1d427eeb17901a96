#include "frontend/autodiff/region_rules.h"
#include "ir/graph/symbols.h"

namespace braze {

RegionCopy::RegionCopy(const Value& node, size_t number, Substitution symbols)
    : builder_(Builder::of(node)),
      graph_(builder_.node(node).regions[number]),
      symbols_(std::move(symbols)) {
  const auto& tables = builder_.derivatives().of_regions;
  if (const auto found = tables.find(builder_.id(node)); found != tables.end())
    derivatives_ = found->second[number];
}

void RegionCopy::add(NodeId id) {
  // The builder resolves a node's own sizes, but not those within its regions.
  Node node = map_indices(graph()[id], [&](const Index& e) {
    return builder_.facts().resolve(substitute(e, symbols_));
  });
  const auto rename = [&](std::vector<NodeId>& ids) {
    for (NodeId& operand : ids) operand = builder_.id((*this)[operand]);
  };
  rename(node.operands);
  const Value copy = builder_.add(std::move(node));
  set(id, copy);
  Derivatives& own = builder_.derivatives();
  if (const Derivative* custom = derivative(id))
    rename((own.of_nodes[builder_.id(copy)] = *custom).operands);
  if (const auto inner = derivatives_.of_regions.find(id); inner != derivatives_.of_regions.end())
    own.of_regions[builder_.id(copy)] = inner->second;
}

}  // namespace braze
