#pragma once

// A kernel on its way from a group to its canonical form.

#include <functional>
#include <vector>

#include "fusion/group.h"
#include "ir/kernel/sweeps.h"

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

/// A local that is below every buffer of `draft`.
BufferId unused_local(const Draft& draft);
Stage elementwise(BufferId buffer, std::vector<Index> subscripts, Axes axes, Expr value);
std::vector<StageSummary> summaries_of(const Draft& draft);

}  // namespace braze
