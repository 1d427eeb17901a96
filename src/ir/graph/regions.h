#pragma once

// How an If or a While is tied to its regions. `ir/graph/graph.h` defines both.

#include <optional>
#include <span>

#include "ir/graph/graph.h"

namespace braze {

/// The operands of `node` that are the inputs of its region number `region`.
std::span<const NodeId> region_operands(const Node& node, size_t region);

/// The number of steps that the While `loop` takes, if that is known before it starts.
std::optional<Index> trip_count(const Node& loop);

/// Whether `shape` mentions a symbol that `node` exports.
bool depends_on_exports(const Shape& shape, const Node& node);

/// Gives each symbol that `node` exports its entry in `values`.
Substitution with_exported(const Node& node, std::span<const Index> values);

/// A host op's node, which has no elements.
inline Node host_node(Op op) { return {.op = op, .dtype = DType::Bool, .shape = {}}; }

/// `id`, as a node of `shape`, whose sizes are known to equal its own. Appends views if they are
/// written differently.
NodeId with_shape(Graph& graph, NodeId id, const Shape& shape);

}  // namespace braze
