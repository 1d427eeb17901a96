#pragma once

#include "frontend/builder.h"
#include "ir/graph.h"

namespace braze {

/// The graph with everything that was learnt about its sizes put into every node, and what remains
/// to be checked as its requirements. Throws if a symbol is not an input's dimension.
Graph infer_shapes(const Builder& builder);

/// Evaluates what depends only on constants, unless that would make them much larger.
Graph fold_constants(const Graph& graph);

/// Drops ops that do nothing, joins chains of views, and makes small powers products.
Graph simplify(const Graph& graph);

/// Multiplies by a constant's reciprocal in place of dividing, where the last bit cannot matter.
Graph use_reciprocals(const Graph& graph);

Graph merge_common_subexpressions(const Graph& graph);

/// Keeps the inputs, and whatever an output needs.
Graph remove_dead_code(const Graph& graph);

}  // namespace braze
