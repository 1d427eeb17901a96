#include "fusion/fusion.h"

#include "fusion/boundaries.h"
#include "fusion/budget.h"
#include "fusion/chains.h"
#include "fusion/column_sums.h"
#include "fusion/dataflow.h"
#include "fusion/directions.h"
#include "fusion/grouping.h"
#include "fusion/kernels.h"
#include "fusion/layouts.h"

namespace braze {

namespace {

Program fuse_graph(const Graph& graph, bool is_region, const Target& target, std::string* decisions,
                   const Overrule& overrule) {
  RegionPrograms regions;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (graph[id].regions.empty()) continue;
    // A loop's steps often have very few rows, and the links of a chain have no variants for those.
    Target inside = target;
    inside.forms_chains = target.forms_chains && graph[id].op != Op::While;
    for (const auto& region : graph[id].regions)
      regions[id].push_back(fuse_graph(*region, true, inside, decisions, overrule));
  }
  const auto fuse_all_but = [&](const std::vector<bool>& unfused) {
    Dataflow flow =
        lower_to_stages(graph, find_boundaries(graph, unfused, target), is_region, target);
    assign_layouts(flow, target);
    const bool is_within_budget = std::ranges::none_of(unfused, std::identity());
    if (is_within_budget) separate_directions(flow, target);
    Grouping grouping = group_stages(flow, unfused, target, decisions, overrule);
    if (target.is_gpu() && is_within_budget) join_column_sums(grouping.groups);
    if (target.forms_chains && is_within_budget) form_chains(flow, grouping, target, decisions);
    return build_kernels(graph, is_region, flow, grouping, regions, target);
  };
  Program fused = fuse_all_but(std::vector<bool>(graph.size()));
  const int64_t code = code_size(fused);
  if (code <= target.code_budget) return fused;

  if (decisions) {
    *decisions += fmt::format("{} instructions are over the budget of {}: trying with fewer\n",
                              code, target.code_budget);
  }
  // Fused kernels get only an eighth of the budget. The rest pays for the kernels of single ops,
  // and for the time that a second attempt takes.
  Program partly = fuse_all_but(nodes_beyond_budget(graph, fused, target.code_budget / 8));
  // Unfusing gains nothing if the kernels differ in their sizes, since their single ops then differ
  // too.
  const bool pays = code_size(partly) <= code / 2 || target.code_budget == 0;
  if (decisions) *decisions += pays ? "the second attempt stays\n" : "the first attempt stays\n";
  return pays ? std::move(partly) : std::move(fused);
}

}  // namespace

Program fuse(const Graph& graph, const Target& target, std::string* decisions,
             const Overrule& overrule) {
  return fuse_graph(graph, false, target, decisions, overrule);
}

}  // namespace braze
