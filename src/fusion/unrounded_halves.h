#pragma once

#include <vector>

#include "ir/graph/graph.h"
#include "target/target.h"

namespace braze {

/// The nodes of a half type whose temporaries hold float32.
///
/// Halves are computed in float32. If a temporary rounded the extra bits away, the result would
/// depend on where kernels end: a stored `max(x)` could be below an `x` that the next kernel
/// computes again. So only products, scatters and loops, which need halves in memory, have their
/// operands or results rounded.
std::vector<bool> find_unrounded_halves(const Graph& graph, const Target& target);

}  // namespace braze
