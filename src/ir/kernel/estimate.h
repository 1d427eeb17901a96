#pragma once

// Numbers that stand in for symbolic sizes, where a choice has to be made before any run.

#include "ir/kernel/kernel.h"

namespace braze {

/// The value of `size` if each symbol is as near to `symbol_value` as its range allows.
double estimate(const Index& size, int64_t symbol_value = 256);
/// The estimated number of iterations of loops over all of `axes`; at least 1.
double estimate_points(const Axes& axes);

}  // namespace braze
