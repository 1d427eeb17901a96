#pragma once

// The rules that a node must follow. `verify` applies `check_form` after every pass, and a graph
// that is parsed from text must also meet its `size_conditions`.

#include <vector>

#include "ir/graph/graph.h"

namespace braze {

/// Throws Error unless the node has the operands, dtype, rank and attributes that its op needs. The
/// message does not name the node. Earlier nodes, and the node's regions, must have passed already.
void check_form(const Graph& graph, NodeId id);

/// The conditions on sizes that keep a well-formed node within its operands, less those that are
/// proved. Throws Error, without naming the node, if one can never hold.
std::vector<Requirement> size_conditions(const Graph& graph, NodeId id);
/// The same, for the conditions that one region of an If or a While has to check: they keep the
/// node's symbols within their ranges.
std::vector<Requirement> region_conditions(const Graph& graph, NodeId id, size_t region);

}  // namespace braze
