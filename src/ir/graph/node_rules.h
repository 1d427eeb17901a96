#pragma once

// What each op calls for. `verify` holds every pass to the first of these, and a graph that comes
// from outside is held to both.

#include <vector>

#include "ir/graph/graph.h"

namespace braze {

/// Throws Error, with the cause alone, unless the node has the operands, dtype, rank and attributes
/// of its op. The nodes before it, and those of its body, must have passed.
void check_form(const Graph& graph, NodeId id);

/// What the sizes of a well-formed node must satisfy for it to stay within its operands, apart from
/// what is proved. Throws Error, with the cause alone, if no sizes can.
std::vector<Requirement> size_conditions(const Graph& graph, NodeId id);

}  // namespace braze
