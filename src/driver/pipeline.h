#pragma once

// The compiler's phases, which the tuner calls one by one.

#include <functional>

#include "driver/code_store.h"
#include "driver/pass_log.h"
#include "fusion/fusion.h"
#include "lowering/variants.h"

namespace braze {

/// A model after the graph rewrites, and its kernels.
struct Fused {
  Graph graph;
  Program program;
};

/// Gives each knob of a whole model its value in `plan`, if that is one of its choices.
Chooser following(const Settings& plan);

/// Runs the graph rewrites that come before fusion.
Graph rewrite_graph(Graph graph, const Target& target, PassLog& log);

/// Rewrites `source`, and groups its ops. If `overrule` is not empty, each close call in fusion is
/// a knob, whose usual value `overrule` gives.
Fused rewrite_and_fuse(Graph source, const Target& target, const Overrule& overrule, PassLog& log);

/// The program, with its needless copies removed.
Program with_shared_buffers(Fused fused, PassLog& log);

/// The finished loops of each of `variants` that some sizes select.
Routine lower(const Kernel& kernel, const std::vector<Variant>& variants, const Target& target,
              PassLog& log);

/// Several threads may call it at once.
using Scheduler = std::function<std::vector<Variant>(const Kernel&)>;

/// Lowers, compiles and links `program` for one target. `graph` supplies only the ports and the
/// requirements on sizes.
LinkedModule build_module(const Graph& graph, const Program& program, const Scheduler& scheduler,
                          const Target& target, CodeStore& code, PassLog& log);

}  // namespace braze
