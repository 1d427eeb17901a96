#pragma once

// An online fold: what the `Online` step does, and when that is legal.

#include "lowering/schedule.h"

namespace braze {

/// Makes the stage at `place` a running maximum over the loop `blocks`, and marks the sums of its
/// weights to be rescaled as it grows. Throws Error unless the stages are related as in
/// `ir/kernel/online_fold.h`.
void make_online(Nest& nest, size_t place, const Index& blocks);

/// Throws Error unless a running maximum and its sums share their loop over blocks, and have the
/// subtotals that `Online` asks for.
void check_online(const Nest& nest);

}  // namespace braze
