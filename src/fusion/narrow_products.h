#pragma once

// A product of widened halves or bytes is exactly what a tensor core, or a CPU's dot instruction,
// computes from the narrow ones.

#include <array>
#include <optional>

#include "fusion/group.h"
#include "ir/graph/graph.h"
#include "target/target.h"

namespace braze {

/// If such an instruction of `target` can take the Dot `node`: for each operand, the cast that
/// widened it, or -1 if it has none.
std::optional<std::array<NodeId, 2>> find_widenings(const Graph& graph, const Node& node,
                                                    const Target& target);

/// The two stages as one group, if `product` multiplies blocks of a depth by a dot instruction, and
/// `sum` adds up a function of each block's result.
std::optional<Group> find_product_of_blocks(const Dataflow& flow, int product, int sum,
                                            const Target& target);

}  // namespace braze
