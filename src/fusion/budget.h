#pragma once

// Compile time grows with the code of the distinct kernels. Long fused kernels seldom repeat, but
// kernels of one op do. So a model that is over its budget of code runs partly op by op.

#include <cstdint>
#include <vector>

#include "ir/graph/graph.h"
#include "ir/kernel/kernel.h"

namespace braze {

/// The size of the distinct kernels, in instructions as `OpInfo::cost` counts them.
int64_t code_size(const Program& program);

/// Marks the nodes to leave unfused. A kernel stays fused if its intermediates would be far larger
/// than its arguments. So do the kernels with the most work for their code, up to `budget`. The
/// nodes of all other kernels are marked, except a constant that a kept kernel also uses.
std::vector<bool> nodes_beyond_budget(const Graph& graph, const Program& program, int64_t budget);

}  // namespace braze
