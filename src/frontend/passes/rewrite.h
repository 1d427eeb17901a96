#pragma once

#include <functional>

#include "ir/graph/graph.h"

namespace braze {

/// Adds the replacement for `node` to `result`, and returns its id. The node's operands already
/// refer to `result`; `original` is the node's id in the old graph.
using GraphRule = std::function<NodeId(Graph& result, Node node, NodeId original)>;

/// A new graph, made by passing each node of `graph` to `rule`.
Graph rewrite(const Graph& graph, const GraphRule& rule);

/// Completes a copy of `graph` in `result`. `renamed` has the new id of each node that is there
/// already, and -1 for the others. `result` has `graph`'s outputs, which are renamed.
void append_rest(Graph& result, const Graph& graph, std::vector<NodeId> renamed);

/// `graph`, with each region of its nodes passed through `change`.
Graph map_regions(Graph graph, const std::function<Graph(const Graph&)>& change);

}  // namespace braze
