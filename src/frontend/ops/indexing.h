#pragma once

// Reading by tensors of indices, beyond `take` and `take_along_axis`.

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
std::vector<Subscript> along_axis(const Value& indices, int axis);
/// `indices` as unsigned, so that a negative index fails the run instead of counting from the end.
Value from_front_only(const Value& indices);
/// For GatherND and its like: the last axis of `indices` holds coordinates into `x`, after the
/// `batch` leading axes that both share. Returns the subscripts, and the shape that they select.
std::pair<std::vector<Subscript>, Shape> row_subscripts(const Value& x, const Value& indices,
                                                        int64_t batch);

}  // namespace braze
