#pragma once

#include <vector>

#include "ir/graph/graph.h"
#include "target/target.h"

namespace braze {

/// Marks the nodes that are computed once, as stages. Every other node is recomputed wherever it is
/// read. A stage need not reach memory: grouping may put it in one kernel with all of its readers.
///
/// Every `unfused` op except a view is marked. So is every `unfused` constant: kernels then take it
/// as an argument, so `x + 1` and `x + 2` share a kernel.
std::vector<bool> find_boundaries(const Graph& graph, const std::vector<bool>& unfused,
                                  const Target& target);

}  // namespace braze
