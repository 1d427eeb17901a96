#pragma once

// Axes, sizes and positions. A parameter called `like` only says which model to build in.

#include <vector>

#include "braze/ops.h"
#include "ir/index/index.h"

namespace braze {

/// The axes from `first` up to, but not including, `last`.
std::vector<int> axis_range(int first, int last);
/// The sizes of the axes of `x` from `first` on.
Shape sizes_from(const Value& x, int first);
/// `size / divisor`, where the division must leave no remainder.
Index exact_quotient(const Value& like, const Index& size, const Index& divisor);
/// `index` counted from the front of an axis of `size`. A negative one counts from the end.
Index from_front(const Index& index, const Index& size);

/// How many numbers there are from `start` up to, but not including, `stop`, if they are `step`
/// apart.
Index range_length(const Value& like, const Index& start, const Index& stop, const Index& step);
/// The same for floats, given the `distance` from the start to the stop.
Index real_range_length(double distance, double step);

/// The same, for scalars that a run computes.
Index computed_range_length(const Value& start, const Value& stop, const Value& step);

/// The float `x`, truncated to a size. A run fails if it is negative, absurd or NaN.
Index truncated_size(const Value& x);

/// `count` evenly spaced float64 numbers, from the scalar `first` to the scalar `last`. Each half
/// counts from its own end, so that both ends are exact.
Value linspace(const Value& first, const Value& last, const Index& count);

/// A size, as an int64 scalar.
Value size_scalar(const Value& like, const Index& size);
/// The int64 position along `axis`, shaped to broadcast against `x`.
Value positions(const Value& x, int axis);

}  // namespace braze
