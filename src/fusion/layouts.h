#pragma once

// The third step of fusion: choosing the order in memory of each temporary's axes.

#include <vector>

#include "fusion/dataflow.h"
#include "ir/graph/access.h"

namespace braze {

/// The offset in `slot` of the element at `position`.
Index offset_in(const Slot& slot, const Position& position);

/// The last axis of `slot` that has more than one element when it is laid out in `order`, or -1.
int contiguous_axis(const Slot& slot, const std::vector<int>& order);

/// `formula` with a flat offset into `tensors` for each access.
Stage with_flat_offsets(Stage formula, const std::vector<Slot>& tensors);
/// The same, with its axes then simplified.
Stage stage_of(Stage formula, const std::vector<Slot>& tensors);

/// Sets each temporary's `Slot::order`, so that the stages together take the fewest cycles by the
/// cost model, and fills in `flow.stages`.
void assign_layouts(Dataflow& flow, const Target& target);

}  // namespace braze
