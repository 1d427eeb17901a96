#pragma once

#include <functional>
#include <string>

#include "ir/graph/graph.h"
#include "ir/kernel/kernel.h"
#include "target/target.h"
#include "tunables/tuning_key.h"

namespace braze {

/// Called for each merge whose estimated gain or loss is small. Returns true to reverse the cost
/// model's decision.
using Overrule = std::function<bool(const TuningKey&)>;

/// Groups the ops of `graph` into kernels. If `decisions` is not null, it gets a line for each
/// merge that was considered, with the gain or the reason against it, and `Launch::reasons` is
/// filled in. Past the target's budget for code, some ops stay unfused, provided that this halves
/// the code.
Program fuse(const Graph& graph, const Target& target, std::string* decisions,
             const Overrule& overrule = {});

}  // namespace braze
