#pragma once

// A product writes its columns side by side, whatever transposes follow. The temporaries after it
// keep that order, so a network stays channels-last from its first convolution to its last.

#include <vector>

#include "ir/graph/access.h"
#include "ir/kernel/kernel.h"
#include "target/target.h"

namespace braze {

/// The offset in `slot` of the element at `position`.
Index offset_in(const Slot& slot, const Position& position);

/// For each node, whether its tensor may be other than row-major.
std::vector<bool> find_reorderable(const Graph& graph, const Target& target);

/// A `Slot::order` for the result of `stage`, whose subscripts are `position`. It follows the
/// strides of the stage's largest load from a tensor for which `leads` is true. Empty, which means
/// row-major, unless the order changes which axis is contiguous.
std::vector<int> order_of_reading(const Stage& stage, const Position& position,
                                  const std::function<bool(TensorId)>& leads);

}  // namespace braze
