#pragma once

#include "braze/precision.h"
#include "frontend/builder/builder.h"
#include "ir/graph/graph.h"

namespace braze {

/// The graph with everything that was learnt about its sizes put into every node, and what remains
/// to be checked as its requirements. Throws if a symbol is not an input's dimension.
Graph infer_shapes(const Builder& builder);

/// Evaluates what depends only on constants, unless that would make them much larger; or, if it
/// `keeps_weights_narrow`, would widen a large one of halves or bytes.
Graph fold_constants(const Graph& graph, bool keeps_weights_narrow);

/// Drops ops that do nothing, joins chains of views, nests wide concats, and makes small powers
/// products.
Graph simplify(const Graph& graph);

/// Multiplies by a constant's reciprocal in place of dividing, where that gives the same bits; or,
/// for Precision::Fast, where the last bit is not rounded or compared.
Graph use_reciprocals(const Graph& graph, Precision precision);

/// Computes 3x3 convolutions by constant filters with a quarter of the multiplications, where that
/// outweighs the transforms. Inputs from outside a result's window then reach its rounding, and a
/// NaN or an infinity spoils a whole tile, so this is only for Precision::Fast.
Graph use_winograd(const Graph& graph);

Graph merge_common_subexpressions(const Graph& graph);

/// Keeps the inputs, and whatever an output needs.
Graph remove_dead_code(const Graph& graph);

}  // namespace braze
