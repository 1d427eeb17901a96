#pragma once

#include "braze/ops.h"

namespace braze {

/// `log(cumulative_sum(exp(x), axis))`, which stays accurate however far apart the elements are.
Value running_log_sum_exp(const Value& x, int axis);

}  // namespace braze
