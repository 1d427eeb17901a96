#pragma once

// Compiling takes time in proportion to the code of the distinct kernels. Long kernels seldom come
// twice, but those of one op do, so a huge model that never repeats itself runs partly op by op.

#include <cstdint>
#include <vector>

#include "ir/graph/graph.h"
#include "ir/kernel/kernel.h"

namespace braze {

/// In the instructions of `OpInfo::cost`.
int64_t code_size(const Program& program);

/// Keeps the kernels whose values would take much more memory than their arguments do, and those
/// that do the most work for their code, up to `budget`. Marks the nodes of the others. A constant
/// is marked only if no kept kernel has it.
std::vector<bool> nodes_beyond_budget(const Graph& graph, const Program& program, int64_t budget);

}  // namespace braze
