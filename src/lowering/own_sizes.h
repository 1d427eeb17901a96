#pragma once

// A routine mentions none of the model's symbols, so that equal kernels have equal code in any
// model, and a launch passes only the sizes that its kernel needs.

#include "ir/loops/module.h"

namespace braze {

/// Rewrites `routine` in symbols of its own, and fills in `Routine::sizes`. One symbol stands for a
/// whole formula, such as `batch*seq` or `(height + 1) / 2`, if the routine mentions that formula's
/// symbols nowhere else. So nothing that could be proved of the routine is lost.
Routine with_own_sizes(Routine routine);

/// `e`, which is in the routine's own symbols, in those that they stand for.
Index in_outer_sizes(const Routine& routine, const Index& e);

}  // namespace braze
