#pragma once

#include <functional>

#include "ir/graph/graph.h"

namespace braze {

/// Adds to `result` what stands for `node`, and returns it. The node's operands are `result`'s
/// already; `original` is its number in the old graph.
using GraphRule = std::function<NodeId(Graph& result, Node node, NodeId original)>;

/// A new graph, made by passing each node of `graph` to `rule`.
Graph rewrite(const Graph& graph, const GraphRule& rule);

/// `graph`, with the body of each loop passed through `change`.
Graph map_bodies(Graph graph, const std::function<Graph(const Graph&)>& change);

}  // namespace braze
