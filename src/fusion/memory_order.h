#pragma once

// A product writes its columns side by side, whatever transposes follow. The temporaries after it
// keep that order, so a network of convolutions stays channels-last from its first to its last.

#include <vector>

#include "ir/graph/access.h"
#include "ir/kernel/kernel.h"
#include "target/target.h"

namespace braze {

/// Where `slot` has the element at `position`.
Index offset_in(const Slot& slot, const Position& position);

/// For each node, whether its tensor may be other than row-major.
std::vector<bool> find_reorderable(const Graph& graph, const Target& target);

/// The order in which the largest load of `stage` from a tensor that `leads` walks `position`, as
/// in `Slot`. It is empty unless that changes which axis is contiguous.
std::vector<int> order_of_reading(const Stage& stage, const Position& position,
                                  const std::function<bool(TensorId)>& leads);

}  // namespace braze
