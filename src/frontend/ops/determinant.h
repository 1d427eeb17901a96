#pragma once

#include "braze/ops.h"

namespace braze {

/// `[..., n, n]` gives `[...]`. Each row takes its own kernels, so `n` must be fixed and small.
Value determinant(const Value& x);

}  // namespace braze
