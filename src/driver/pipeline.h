#pragma once

// The two halves of the compiler, which the tuner also runs apart.

#include <functional>

#include "driver/pass_log.h"
#include "lowering/variants.h"

namespace braze {

/// The graph as kernels are to compute it.
Graph optimize(Graph graph, const Target& target, PassLog& log);

using Scheduler = std::function<std::vector<Variant>(const Kernel&)>;

/// An artifact's code and weights for one target. Of `graph`, only the ports and the requirements
/// count.
LinkedModule build_module(const Graph& graph, const Program& program, const Scheduler& scheduler,
                          const Target& target, bool allow_tf32, PassLog& log);

}  // namespace braze
