#pragma once

#include <vector>

#include "ir/graph/graph.h"
#include "target/target.h"

namespace braze {

/// Marks the nodes that are computed once, as stages. Every other node is recomputed wherever it is
/// read. A stage need not reach memory: grouping may put it in one kernel with all of its readers.
///
/// Each `unfused` op is marked, but for views. So is an `unfused` constant, which kernels then
/// load, so that those which differ only in it are one.
std::vector<bool> find_boundaries(const Graph& graph, const std::vector<bool>& unfused,
                                  const Target& target);

}  // namespace braze
