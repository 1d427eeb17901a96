#pragma once

#include "ir/graph/graph.h"

namespace braze::text {

/// Appends to `graph` the While, and the nodes around it, that compute a `recur` of format 1. The
/// caller has to check them. Throws Error if the body does not fit the operands.
///
/// A `recur` is its first operand, with each row after the first replaced, in order, by the output
/// of its one region. At the step that makes row t + 1, an input of the region gets row t of its
/// operand if that has one more axis, and otherwise all of it.
NodeId append_recurrence(Graph& graph, const Node& recur);

}  // namespace braze::text
