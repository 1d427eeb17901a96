#pragma once

// A kernel with few results and long sums leaves most of a machine idle. So its reduced axis is cut
// into pieces, and a second kernel folds their results. The pieces depend only on the sizes, and so
// does the order of the additions.

#include <vector>

#include "fusion/draft.h"

namespace braze {

/// `draft`, or the two kernels that take its place. Adds to `tensors` what passes between them.
std::vector<Draft> split_long_reductions(Draft draft, const Target& target,
                                         std::vector<Slot>& tensors);

}  // namespace braze
