#pragma once

// The last step of fusion: from groups to the distinct kernels and their launches.

#include <vector>

#include "fusion/grouping.h"
#include "fusion/program_writer.h"

namespace braze {

/// Makes each group a kernel in canonical form, so that equal layers of a model share one kernel.
Program build_kernels(const Graph& graph, bool is_region, const Dataflow& flow,
                      const Grouping& grouping, const RegionPrograms& regions,
                      const Target& target);

}  // namespace braze
