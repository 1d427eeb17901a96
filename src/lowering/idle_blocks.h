#pragma once

// A block of a loop is idle if every fold over that loop takes only its identity from the block, as
// happens where a mask hides all of a block's keys. What a weight of 0 multiplies, and what is
// added to a mask, is assumed to be finite.

#include "lowering/schedule.h"

namespace braze {

/// Marks the iterations of `blocks` that positions alone make idle.
void mark_idle_blocks(Nest& nest, const Index& blocks);

/// If data may make an iteration of `blocks` idle, and that is cheap to find out, adds a stage that
/// does so at the start of each iteration.
void add_idle_test(Nest& nest, const Index& blocks);

/// Throws Error unless all stages that have a loop with idle iterations share it.
void check_idle_blocks(const Nest& nest);

}  // namespace braze
