#pragma once

// Views and joins, beyond those of `braze/ops.h`.

#include <cstdint>
#include <vector>

#include "braze/ops.h"
#include "ir/index/index.h"

namespace braze {

/// A tensor of the dtype of `like`, each of whose elements is `number`.
Value filled(const Value& like, const Shape& shape, double number);
Value reversed(const Value& x, int axis);
/// Makes axis `source` the axis `place`. Both count from the front.
Value move_axis(const Value& x, int source, int place);
/// The slab at `position` along `axis`, without that axis.
Value at_position(const Value& x, int axis, const Index& position);
/// Joins `parts` along a new axis.
Value stack(const std::vector<Value>& parts, int axis);

/// Makes one axis of those from `first` up to, but not including, `last`.
Value merge_axes(const Value& x, int first, int last);
/// Reshapes the axes from `first` up to, but not including, `last` into `sizes`.
Value reshape_axes(const Value& x, int first, int last, const Shape& sizes);
/// Splits `axis` into `[groups, the rest]`.
Value grouped(const Value& x, int axis, const Index& groups);
/// `x` with `count` more axes of size 1 at the end.
Value append_axes(const Value& x, int count);
/// `x[start:stop:step]` along `axis`: negative bounds count from the end, and both are clamped.
Value slice_between(const Value& x, int axis, const Index& start, const Index& stop,
                    int64_t step = 1);

/// Where padding comes from, shown for two more elements after `a b c`.
enum class Border : uint8_t {
  Edge,     ///< c c
  Reflect,  ///< b a
  Wrap,     ///< a b
};

/// As `pad`, but with elements of `x` itself.
Value pad_with_own(const Value& x, int axis, const Dim& before, const Dim& after, Border border);

}  // namespace braze
