#pragma once

// Sizes that come from a tensor's elements.

#include <map>
#include <optional>
#include <vector>

#include "braze/model.h"
#include "ir/graph/graph.h"

namespace braze {

/// What a builder remembers so that equal computations get one symbol, and one wait for its value.
struct ComputedSizes {
  /// For the first nodes of the graph, a digest of all that each is computed from.
  std::vector<Digest> formulas;
  /// The visible symbols, by the digest of their element and range.
  std::map<Digest, Index> symbols;
};

/// The elements of the integer or bool tensor `x`, which needs a fixed number of them. Each is a
/// formula if sizes alone decide it, and otherwise nothing.
std::vector<std::optional<Index>> known_sizes(const Value& x);

/// As `known_sizes`, with a symbol for each element that only a run can know. That run fails if
/// such an element is not in `range`.
std::vector<Index> sizes_of(const Value& x, Interval range = {0});
/// The same, for a vector in which -1 stands for that element of `meant`. A -1 that is known when
/// compiling stays.
std::vector<Index> sizes_unless_unset(const Value& x, const Value& meant);
/// As `sizes_of`, for bounds and limits: an element beyond the range of sizes counts as the nearest
/// size.
std::vector<Index> saturated_sizes_of(const Value& x);
/// As `sizes_of`, for the only element of `x`.
Index size_from(const Value& x, Interval range = {0});

}  // namespace braze
