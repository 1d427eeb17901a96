#pragma once

// The primitives that composites use, beyond those of `braze/primitives.h`.

#include <vector>

#include "braze/primitives.h"
#include "ir/index/index.h"

namespace braze {

/// 64 random bits for each uint64 `counter`: the same ones whenever it and the `key` are the same.
Value random_bits(const Value& counter, const Value& key);

/// As `dot`, but sums over the last `depth_rank` axes of `a`, and those before the last of `b`.
Value contract(const Value& a, const Value& b, int depth_rank);

/// One axis of a strided view: each of its `size` steps moves `step` along axis `along` of the
/// source.
struct ViewAxis {
  Index size;
  int along;
  Index step;
};

/// The view with these axes. Steps are not negative, and all that they reach must exist.
Value strided(const Value& x, const std::vector<ViewAxis>& axes);

}  // namespace braze
