#pragma once

// The primitives that composites use, beyond those of `braze/primitives.h`.

#include <vector>

#include "braze/primitives.h"
#include "ir/index/index.h"

namespace braze {

/// 64 random bits for each uint64 `counter`: the same ones whenever it and the `key` are the same.
Value random_bits(const Value& counter, const Value& key);

/// The bits of the float32 or float64 `x`, as a signed integer of its size.
Value bits_of(const Value& x);
/// The reverse, for an int32 or an int64.
Value from_bits(const Value& bits);

/// For each row of the uint32 or uint64 `keys`, their positions from the least key to the greatest.
/// Equal keys keep their order. The result has the keys' dtype.
Value sorted_places(const Value& keys);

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
