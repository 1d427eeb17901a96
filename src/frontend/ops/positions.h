#pragma once

// Axes, sizes and positions. A parameter called `like` only says which model to build in.

#include <vector>

#include "braze/ops.h"
#include "ir/index/index.h"

namespace braze {

/// The axes from `first` up to, but not including, `last`.
std::vector<int> axis_range(int first, int last);
/// `axes` counted from the front. Throws if one is out of range or repeated.
std::vector<int> normalize_axes(const std::vector<int>& axes, int rank);
/// The sizes of the axes of `x` from `first` on.
Shape sizes_from(const Value& x, int first);
/// `size / divisor`, where the division must leave no remainder.
Index exact_quotient(const Value& like, const Index& size, const Index& divisor);
/// `index` counted from the front of an axis of `size`. A negative one counts from the end.
Index from_front(const Index& index, const Index& size);

/// A size, as an int64 scalar.
Value size_scalar(const Value& like, const Index& size);
/// The int64 position along `axis`, shaped to broadcast against `x`.
Value positions(const Value& x, int axis);

}  // namespace braze
