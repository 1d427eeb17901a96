#pragma once

// The step `spread`, by which a run chooses the grain of its tasks.

#include "lowering/schedule.h"

namespace braze {

/// Throws Error unless the nest's `spread`, if it has one, is legal.
void check_spread(const Nest& nest);

/// Gives `function`, which has the loops of `nest`, a last axis of tasks for the parts.
Function spread_tasks(Function function, const Nest& nest);

}  // namespace braze
