#pragma once

#include <vector>

#include "fusion/grouping.h"

namespace braze {

/// Makes each group a kernel in canonical form, so that the layers of a model share theirs.
/// `bodies` has the program of each loop's body.
Program build_kernels(const Graph& graph, const Dataflow& flow, const Grouping& grouping,
                      const std::map<NodeId, Program>& bodies, const Target& target);

}  // namespace braze
