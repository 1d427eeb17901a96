#pragma once

// What is known of a node's elements at compile time. Shape arithmetic is done here, on symbols, so
// that it never becomes a kernel.

#include <optional>
#include <vector>

#include "ir/graph/graph.h"

namespace braze {

/// Whether `node` has a fixed shape, and few enough elements to be followed one by one.
bool is_small(const Node& node);
/// Whether `contents_from` may be asked about `node`.
bool has_foldable_contents(const Node& node);
/// The elements of `node`, given those of its operands; or nothing if no formula gives them.
std::optional<std::vector<Index>> contents_from(const Graph& graph, const Node& node,
                                                const std::vector<std::vector<Index>>& operands);

/// The elements of a small integer or bool Constant, or of a Sizes node.
std::optional<std::vector<Index>> contents_of(const Node& node);

/// `node` as a Constant or Sizes node if it is small and its operands in `graph` decide it; or else
/// `node` itself.
Node fold_small(const Graph& graph, Node node);

/// `node` as a Constant, if all of its operands are, and it mentions no symbol and has no fault.
std::optional<Node> fold_node(const Graph& graph, const Node& node);

/// Whether `id` is a constant, under any views that mention no symbol.
bool is_fixed_constant(const Graph& graph, NodeId id);

/// Adds to `values` the view or constant `id` of `graph`: as a Constant, if it is a fixed one.
NodeId append_value(Graph& values, const Graph& graph, NodeId id);

/// The elements of a fixed constant.
Tensor constant_value(const Graph& graph, NodeId id);

}  // namespace braze
