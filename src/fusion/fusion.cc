#include "fusion/fusion.h"

#include "fusion/boundaries.h"
#include "fusion/dataflow.h"
#include "fusion/grouping.h"
#include "fusion/kernels.h"

namespace braze {

Program fuse(const Graph& graph, const Target& target, std::string* decisions,
             const Overrule& overrule) {
  std::map<NodeId, Program> bodies;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (graph[id].body) bodies[id] = fuse(*graph[id].body, target, decisions);
  }
  const Dataflow flow = lower_to_stages(graph, find_boundaries(graph, target), target);
  return build_kernels(graph, flow, group_stages(flow, target, decisions, overrule), bodies,
                       target);
}

}  // namespace braze
