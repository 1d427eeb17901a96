#pragma once

// Softmaxes, beyond those of `braze/ops.h`.

#include <vector>

#include "braze/ops.h"

namespace braze {

/// One distribution over several axes at once.
Value joint_softmax(const Value& x, const std::vector<int>& axes);
Value joint_log_softmax(const Value& x, const std::vector<int>& axes);
/// As `softmax`, but a row that is all -inf gives zeros instead of NaN.
Value masked_softmax(const Value& x, int axis);

}  // namespace braze
