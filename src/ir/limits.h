#pragma once

// The limits on a graph, however it is made. docs/limits.md lists them all.

#include <cstddef>

namespace braze {

constexpr int kMostNodes = 1'000'000;
/// The highest rank of a node. An input has at most 16 axes, but a composite may split each.
constexpr size_t kMostAxes = 64;

/// How deeply branches and loops may lie within each other.
constexpr int kDeepestRegion = 64;

/// A concat of more parts than this becomes a tree of concats.
constexpr size_t kMostParts = 64;

}  // namespace braze
