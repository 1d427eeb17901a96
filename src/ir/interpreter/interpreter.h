#pragma once

// The reference for everything after the graph. It shares no indexing or math with generated code.
// Constants are folded with it.

#include <span>
#include <vector>

#include "ir/graph/graph.h"

namespace braze {

/// What the interpreter computes floats in.
enum class Floats : uint8_t {
  /// They are computed and returned in float64. They round only at an explicit cast, and where the
  /// last bit decides a jump: before a comparison, a rounding or a cast to an integer.
  Wide,
  /// Each node's result rounds to its dtype.
  Declared,
};

/// The values of `wanted`. Inputs must fit the graph's signature; their shapes bind its symbols.
/// Throws Error, naming the node, for an index out of range or an integer division by zero.
std::vector<Tensor> interpret(const Graph& graph, const NamedTensors& inputs,
                              std::span<const NodeId> wanted, Floats floats);

/// One node that mentions no symbol, from its operands' values, rounded to its dtype.
Tensor evaluate_node(const Node& node, std::span<const Tensor> operands);

}  // namespace braze
