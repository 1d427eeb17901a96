#include <algorithm>

#include "frontend/builder/contents.h"
#include "frontend/passes/passes.h"
#include "frontend/passes/rewrite.h"
#include "ir/diagnostics.h"

namespace braze {
namespace {

void check_symbols_are_bound(const Graph& graph) {
  const std::vector<Index> bound = symbols_of(graph);
  const auto check = [&](const Index& e) {
    for_each_atom(e, [&](const AtomRef& atom) {
      if (atom->kind == AtomKind::Symbol &&
          std::ranges::count(bound, Polynomial::from(atom)) == 0) {
        refuse("dimension '{}' is not the size of any input's axis, or differs from it in range",
               atom->name);
      }
    });
  };
  for (const Node& node : graph.nodes) {
    std::ranges::for_each(node.shape, check);
    std::ranges::for_each(node.indices, check);
  }
  for (const Requirement& requirement : graph.requirements) check(requirement.slack);
}

Graph with_facts(const Graph& graph, const SizeFacts& facts) {
  const Graph resolved = rewrite(graph, [&](Graph& result, Node node, NodeId) {
    node.shape = facts.resolve(node.shape);
    node.indices = facts.resolve(node.indices);
    return append(result, fold_small(result, std::move(node)));
  });
  return map_bodies(resolved, [&](const Graph& body) { return with_facts(body, facts); });
}

}  // namespace

Graph infer_shapes(const Builder& builder) {
  const SizeFacts& facts = builder.facts();
  Graph graph = with_facts(builder.graph(), facts);
  for (const auto& [slack, message] : facts.requirements()) {
    const Index resolved = facts.resolve(slack);
    if (prove_at_most(resolved, -1)) refuse("{}, which contradicts the other shapes", message);
    if (!prove_nonnegative(resolved)) graph.requirements.push_back({resolved, message});
  }
  check_symbols_are_bound(graph);
  return graph;
}

}  // namespace braze
