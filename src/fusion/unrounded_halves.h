#pragma once

#include <vector>

#include "ir/graph/graph.h"

namespace braze {

/// The nodes of a half type whose temporaries hold float32.
///
/// A half that is computed has more bits than its type. If a temporary rounded those away, the
/// result would depend on where kernels end: a stored `max(x)` could be below an `x` that the next
/// kernel computes again. So only a product, a scatter and a loop, which need halves in memory,
/// round what they take and give.
std::vector<bool> find_unrounded_halves(const Graph& graph);

}  // namespace braze
