#pragma once

// The last step of fusion: from groups to the distinct kernels and their launches.

#include <vector>

#include "fusion/grouping.h"

namespace braze {

/// Makes each group a kernel in canonical form, so that equal layers of a model share one kernel.
/// `bodies` has the program of each loop's body.
Program build_kernels(const Graph& graph, const Dataflow& flow, const Grouping& grouping,
                      const std::map<NodeId, Program>& bodies, const Target& target);

}  // namespace braze
