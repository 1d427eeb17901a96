#pragma once

#include <functional>

#include "fusion/group.h"
#include "target/target.h"

namespace braze {

/// The cycles from launching `group` as one kernel to its end, for comparing groupings. `is_stored`
/// tells whether a stage's result is needed outside the group.
double estimate_cycles(const Group& group,
                       const std::function<bool(const GroupedStage&)>& is_stored,
                       const Target& target);

/// The cycles of `group` on one core, with all of its data in the cache.
double estimate_compute(const Group& group, const Target& target);

}  // namespace braze
