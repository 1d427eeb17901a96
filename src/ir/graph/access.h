#pragma once

// Access maps: from a position in a view to the position in its operand, and on to an offset.

#include <span>
#include <vector>

#include "ir/graph/graph.h"

namespace braze {

using Position = std::vector<Index>;

/// `e` with x in place of every `d*(x / d) + x % d`.
Index join_remainders(Index e);

/// The row-major offset of `position`. The pieces of a divided index are joined again, so a reshape
/// of a dense tensor leaves no division behind.
Index flatten(std::span<const Index> position, std::span<const Index> shape);

/// The position in its operand, of shape `source`, that the view `node` shows at `position`.
/// A transpose of [M, N] maps (i, j) to (j, i).
/// A reshape of [B*T] to [B, T] maps (b, t) to b*T + t.
Position viewed_position(const Node& node, const Shape& source, const Position& position);

/// Whether a reshape puts several axes of `source` into one, so that reading it takes a division.
bool joins_axes(const Shape& source, const Shape& result);

/// Whether `node` is a concat that only surrounds one operand with numbers.
bool is_padding(const Graph& graph, const Node& node);

}  // namespace braze
