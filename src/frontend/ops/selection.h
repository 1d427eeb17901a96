#pragma once

// Operations whose results have as many elements as the data decide.

#include <optional>

#include "braze/ops.h"
#include "ir/index/index.h"

namespace braze {

/// The int64 positions, in row-major order, of the elements of `x` that are not zero.
Value nonzero_places(const Value& x);
/// The same elements, as `[rank, count]` coordinates. A scalar counts as a vector.
Value nonzero(const Value& x);

struct Distinct {
  /// The distinct slabs along the axis.
  Value values;
  /// Where each of those first occurs.
  Value firsts;
  /// For each slab of the operand, its position among `values`.
  Value inverse;
  Value counts;
};
/// In rising order if `sorts`, and otherwise in the order of first occurrence.
Distinct distinct_slabs(const Value& x, int axis, bool sorts);

struct Suppression {
  /// The most boxes to select for one class of one image.
  Index most;
  /// A box is dropped if its intersection with a selected one, over their union, exceeds this.
  Value most_overlap;
  /// Only boxes that score above this count.
  std::optional<Value> least_score;
};
/// Greedy non-maximum suppression. `corners` is `[images, boxes, 4]`, with two opposite corners of
/// each box, and `scores` is `[images, classes, boxes]`. Gives `[count, 3]`: the image, the class
/// and the box, in that order and then by falling score.
Value suppress_overlaps(const Value& corners, const Value& scores, const Suppression& rule);

}  // namespace braze
