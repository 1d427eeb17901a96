#pragma once

// The compiler before and after fusion. The tuner calls these two halves separately.

#include <functional>

#include "driver/pass_log.h"
#include "lowering/variants.h"

namespace braze {

/// Runs the graph rewrites that come before fusion.
Graph optimize(Graph graph, const Target& target, PassLog& log);

/// The finished loops of each of `variants` that some sizes select.
Routine lower(const Kernel& kernel, const std::vector<Variant>& variants, const Target& target,
              PassLog& log);

using Scheduler = std::function<std::vector<Variant>(const Kernel&)>;

/// Lowers, compiles and links `program` for one target. `graph` supplies only the ports and the
/// requirements on sizes.
LinkedModule build_module(const Graph& graph, const Program& program, const Scheduler& scheduler,
                          const Target& target, PassLog& log);

}  // namespace braze
