#pragma once

// A product of widened halves or bytes is exactly what a tensor core computes from the narrow ones.

#include <array>
#include <optional>

#include "ir/graph/graph.h"
#include "target/target.h"

namespace braze {

/// If the tensor cores of `target` can take the Dot `node`: for each operand, the cast that widened
/// it, or -1 if it has none.
std::optional<std::array<NodeId, 2>> find_widenings(const Graph& graph, const Node& node,
                                                    const Target& target);

}  // namespace braze
