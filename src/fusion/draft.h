#pragma once

// A kernel on its way from a group to its canonical form.

#include <functional>
#include <vector>

#include "fusion/group.h"

namespace braze {

/// Negative buffer ids are locals, which have no subscripts yet: a local's subscripts follow from
/// its stage's axes. Other ids are tensors. Producers come first, and stages that can share loops
/// are neighbours.
using Draft = std::vector<Stage>;

constexpr bool is_local(int64_t buffer) { return buffer < 0; }

/// Inlines each elementwise stage into the readers that have its axes, keeps other results in
/// locals, and adds a store for each tensor that `is_stored`.
Draft draft_of(const Dataflow& flow, const Group& group,
               const std::function<bool(TensorId)>& is_stored);

/// Splits a draft of a few long reductions in two. The first reduces fixed-size pieces in parallel,
/// into temporaries that are added to `tensors`, and the second combines the pieces. Any other
/// draft is returned alone.
std::vector<Draft> split_long_reductions(Draft draft, const Target& target,
                                         std::vector<Slot>& tensors);

}  // namespace braze
