#pragma once

// The reference interpreter for graphs, which compiled code is tested against. It shares no
// indexing or math with generated code. Constant folding uses it too.

#include <span>
#include <vector>

#include "ir/graph/graph.h"

namespace braze {

/// What the interpreter computes floats in.
enum class Floats : uint8_t {
  /// Floats are computed and returned in float64. They round only at an explicit cast, before an op
  /// that `jumps`, and before a cast to an integer or bool.
  Wide,
  /// Each node's result rounds to its dtype.
  Declared,
};

/// The values of `wanted`. Inputs must fit the graph's signature; their shapes bind its symbols.
/// Every setting is 0. Throws Error, naming the node, for an index out of range or an integer
/// division by zero.
std::vector<Tensor> interpret(const Graph& graph, const NamedTensors& inputs,
                              std::span<const NodeId> wanted, Floats floats);

/// The value of `node`, which must mention no symbol, rounded to its dtype.
Tensor evaluate_node(const Node& node, std::span<const Tensor> operands);

}  // namespace braze
