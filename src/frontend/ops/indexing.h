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
/// `indices`, of which a negative one fails the run, and does not count from the end.
Value from_front_only(const Value& indices);
/// Each row of `indices` subscripts the axes of `x` that follow the `batch` axes that they share.
/// Returns the subscripts, and the shape of what they select.
std::pair<std::vector<Subscript>, Shape> row_subscripts(const Value& x, const Value& indices,
                                                        int64_t batch);

}  // namespace braze
