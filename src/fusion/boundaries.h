#pragma once

#include <vector>

#include "ir/graph.h"
#include "ir/target.h"

namespace braze {

/// Marks the nodes that are computed once, as stages. Every other node is recomputed wherever it is
/// read. A stage need not reach memory: grouping may put it in one kernel with all of its readers.
std::vector<bool> find_boundaries(const Graph& graph, const Target& target);

}  // namespace braze
