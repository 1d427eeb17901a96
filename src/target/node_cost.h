#pragma once

// What a node of the graph costs before there are loops, in the instructions of `OpInfo::cost`.

#include <algorithm>

#include "ir/graph/graph.h"
#include "target/cost.h"

namespace braze {

/// A wider concat becomes a tree of them. One of at least half as many parts is stored.
constexpr size_t kMostParts = 64;

inline double estimate_elements(const Node& node) {
  return std::max(estimate(product(node.shape)), 1.0);
}

/// Moving one vector of its elements to or from memory.
inline double traffic(const Node& node) {
  constexpr double kInstructionsPerByte = 2;
  return kInstructionsPerByte * size_of(node.dtype);
}

/// Whether `op` is never computed within a consumer's expression, however it is used.
constexpr bool is_always_a_stage(Op op) {
  return op == Op::Reduce || op == Op::Dot || op == Op::Scan || op == Op::Scatter ||
         op == Op::Recur;
}

}  // namespace braze
