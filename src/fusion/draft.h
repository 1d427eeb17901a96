#pragma once

// A kernel on its way from a group to its canonical form.

#include <functional>
#include <vector>

#include "fusion/group.h"

namespace braze {

/// Buffers below 0 are locals, read and written with no subscripts: they follow from the axes.
/// The others are tensors. Stages are sorted by depth: the reductions that must end before them.
using Draft = std::vector<Stage>;

constexpr bool is_local(int64_t buffer) { return buffer < 0; }

/// Substitutes elementwise members into their readers, keeps the others in locals, and adds a store
/// for each tensor that `is_stored`.
Draft draft_of(const Dataflow& flow, const Group& group,
               const std::function<bool(TensorId)>& is_stored);

/// If `draft` is a few long reductions, one draft that reduces fixed-size pieces in parallel into
/// new `tensors`, and one that finishes. Otherwise `draft` alone.
std::vector<Draft> split_long_reductions(Draft draft, const Target& target,
                                         std::vector<Slot>& tensors);

}  // namespace braze
