#pragma once

#include <functional>
#include <string>

#include "ir/graph/graph.h"
#include "ir/kernel/kernel.h"
#include "target/target.h"
#include "tunables/tuning_key.h"

namespace braze {

/// Is shown each merge whose gain or loss the cost model finds small, and says whether to do the
/// opposite of what that model would.
using Overrule = std::function<bool(const TuningKey&)>;

/// Groups the ops of `graph` into kernels. If `decisions` is not null, adds to it a
/// line for each merge that was considered, with its gain or the reason against it, and gives the
/// launches their reasons. Past the target's budget for code, some ops stay unfused, if that halves
/// the code.
Program fuse(const Graph& graph, const Target& target, std::string* decisions,
             const Overrule& overrule = {});

}  // namespace braze
