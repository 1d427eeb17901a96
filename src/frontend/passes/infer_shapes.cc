#include <algorithm>

#include "frontend/builder/contents.h"
#include "frontend/passes/passes.h"
#include "frontend/passes/rewrite.h"
#include "ir/diagnostics.h"
#include "ir/graph/symbols.h"

namespace braze {
namespace {

/// Folds what the facts have made constant, and drops the requirements that they prove.
Graph folded(const Graph& graph) {
  Graph result = rewrite(graph, [](Graph& so_far, Node node, NodeId) {
    return append(so_far, fold_small(so_far, std::move(node)));
  });
  std::erase_if(result.requirements,
                [](const Requirement& r) { return prove_nonnegative(r.slack); });
  return map_regions(std::move(result), folded);
}

}  // namespace

Graph with_facts(const Builder& builder) {
  const SizeFacts& facts = builder.facts();
  Graph graph =
      map_indices(rewrite(builder.graph(),
                          [&](Graph& result, Node node, NodeId id) {
                            return builder.is_sealed(id) ? -1 : append(result, std::move(node));
                          }),
                  [&](const Index& e) { return facts.settle(e); });
  for (Requirement& requirement : facts.requirements()) {
    if (prove_at_most(requirement.slack, -1))
      refuse("{}, which contradicts the other shapes", requirement.message);
    graph.requirements.push_back(std::move(requirement));
  }
  return folded(graph);
}

Graph with_sizes(Graph graph, const Substitution& values) {
  return folded(
      map_indices(std::move(graph), [&](const Index& e) { return substitute(e, values); }));
}

Graph infer_shapes(const Builder& builder) {
  Graph graph = with_facts(builder);
  check_scopes(graph);
  return graph;
}

}  // namespace braze
