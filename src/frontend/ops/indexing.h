#pragma once

// Reading by tensors of indices, beyond `take` and `take_along_axis`.

#include <optional>
#include <utility>
#include <vector>

#include "braze/ops.h"

namespace braze {

/// Elements that were picked from a tensor, and their int64 positions there.
struct Picked {
  Value values;
  Value indices;
};

/// The subscripts that take `indices` on `axis`, and each element's own position on the others.
std::vector<Subscript> along_axis(const Value& x, const Value& indices, int axis);
/// NumPy's advanced indexing: the subscripts, and the shape of what they select. `indices` has an
/// entry for each leading axis of `x`, which is empty if that axis is kept whole. The axes that the
/// indices broadcast to go in at `place` among the kept ones.
std::pair<std::vector<Subscript>, Shape> advanced_subscripts(
    const Value& x, const std::vector<std::optional<Value>>& indices, int place);
/// `indices` as unsigned, so that a negative index fails the run instead of counting from the end.
Value from_front_only(const Value& indices);
/// For GatherND and its like: the last axis of `indices` holds coordinates into `x`, after the
/// `batch` leading axes that both share. Returns the subscripts, and the shape that they select.
std::pair<std::vector<Subscript>, Shape> row_subscripts(const Value& x, const Value& indices,
                                                        int64_t batch);

/// As `scatter`, but an element becomes the mean of itself and its updates. Integers round down,
/// and their sums do not overflow.
Value scatter_mean(const Value& x, const std::vector<Subscript>& subscripts, const Value& updates);

}  // namespace braze
