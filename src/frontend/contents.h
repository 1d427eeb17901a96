#pragma once

// Shape arithmetic, done at compile time on symbols so that it never becomes a kernel.

#include <optional>
#include <vector>

#include "ir/graph.h"

namespace braze {

/// The elements of a small integer or bool Constant, or of a Sizes node.
std::optional<std::vector<Index>> contents_of(const Node& node);

/// `node` as a Constant or Sizes node if it is small and its operands in `graph` decide it; or else
/// `node` itself.
Node fold_small(const Graph& graph, Node node);

/// `node` as a Constant, if all of its operands are, and it mentions no symbol and has no fault.
std::optional<Node> fold_constant(const Graph& graph, const Node& node);

}  // namespace braze
