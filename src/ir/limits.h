#pragma once

// The limits on a graph, however it is made. docs/limits.md lists them all.

#include <cstddef>

namespace braze {

constexpr int kMostNodes = 1'000'000;
/// A composite may need several axes for each of an input's 16.
constexpr size_t kMostAxes = 64;

/// A concat of more parts than this becomes a tree of concats.
constexpr size_t kMostParts = 64;

}  // namespace braze
